package repository

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Options say how a repository is read.
type Options struct {
	Dir   string
	Kinds []dag.Kind
	Files dag.Files
	// CheckOnly runs no Python, and counts the faults of a model as the repository's. Otherwise they are warnings.
	CheckOnly      bool
	NoAutoComplete bool
	// Caching says that there is a cache for the models with response_cache.
	Caching bool
	// Typed says that steps of a tutti file may read the models' rows, and rely on their declared types.
	Typed  bool
	Python worker.Options
	// Control is nil if every model is to be loaded.
	Control *Control
	// Previous, if not nil, is the reading that this one replaces.
	Previous *Repository

	// bindings rebind some models, and others, if not nil, the rest that are not ensembles.
	bindings []*binding
	others   *binding
}

// Repository is one reading of a repository.
type Repository struct {
	Options
	// Graphs are to be compiled, and their set given to Attach.
	Graphs []dag.Graph
	Faults dag.Faults

	folders   map[string]*folder
	models    []*Model
	endpoints []*endpoint.Endpoint
	sources   []string
	records   map[string]*record
	completed map[string]*worker.Completion
}

// Read reads a repository. Its error says that there is none, and all else that is wrong is in Faults.
func Read(ctx context.Context, options Options) (*Repository, error) {
	r := &Repository{Options: options, folders: map[string]*folder{}, records: map[string]*record{}}
	r.completed = map[string]*worker.Completion{}
	if err := r.scan(); err != nil {
		return nil, err
	}
	if r.Control != nil {
		r.applyOverrides()
	}
	names := slices.Sorted(maps.Keys(r.folders))
	for _, b := range r.bindings {
		if f := r.folders[b.model]; f != nil {
			f.binding = b
		} else {
			r.Faults.Addf(b.At, "%s", suggest.Unknown("model", b.model, names))
		}
	}
	if r.Control != nil {
		if err := r.Control.settle(r.folders); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		f := r.folders[name]
		r.load(ctx, f)
		r.models = append(r.models, f.models...)
		for _, fault := range f.faults {
			fault.Warning = fault.Warning || !r.CheckOnly
			if r.Control.wants(name) {
				r.Faults = append(r.Faults, fault)
			}
		}
	}
	r.Previous = nil // or every reading would keep all before it
	return r, ctx.Err()
}

func (r *Repository) scan() error {
	if exists(filepath.Join(r.Dir, configFile)) {
		return fmt.Errorf("%s is the folder of one model: name the folder above it", r.Dir)
	}
	names, err := subfolders(r.Dir)
	if err != nil {
		return err
	}
	r.sources = []string{r.Dir}
	for _, name := range names {
		r.sources = append(r.sources, filepath.Join(r.Dir, name))
		f := readFolder(r.Dir, name)
		if f == nil {
			if name != "__pycache__" {
				at := dag.Position{File: filepath.Join(r.Dir, name)}
				r.Faults = append(r.Faults, dag.Fault{At: at, Message: "this folder is left out: it has neither a " + configFile + " nor a version", Warning: true})
			}
			continue
		}
		r.folders[name] = f
		r.sources = append(r.sources, f.path)
		for _, version := range f.found {
			r.sources = append(r.sources, filepath.Join(f.dir, strconv.FormatInt(version, 10)))
		}
	}
	return nil
}

// Attach gives the models their plans and endpoints. It returns the warnings that compiling them has led to.
func (r *Repository) Attach(set *dag.Set) (warnings dag.Faults) {
	labels := map[[2]string]*dag.Metrics{}
	for _, m := range r.models {
		if m.err != nil {
			continue
		}
		m.Plan, _ = set.Plan(m.key()) // it has a graph
		for _, i := range slices.Sorted(maps.Keys(m.unread)) {
			message := fmt.Sprintf("model %q: its input %q is bound to nothing, so it changes no answer", m.Name, m.inputs[i].name)
			warnings = append(warnings, dag.Fault{At: m.binding.At, Message: message, Warning: true})
		}
		steps, _ := m.Plan.Describe()
		for _, step := range steps {
			labels[[2]string{m.key(), step.Name}] = step.Label
		}
	}
	for _, m := range r.models {
		r.endpoints = append(r.endpoints, m.makeEndpoints(set)...)
		for _, place := range m.places {
			if labels[place] != nil {
				m.counted = append(m.counted, labels[place])
			}
		}
	}
	return warnings
}

// Models returns all, by name and then by version.
func (r *Repository) Models() []*Model { return r.models }

// Versions returns the models of one name.
func (r *Repository) Versions(name string) []*Model {
	if f := r.folders[name]; f != nil {
		return f.models
	}
	return nil
}

// Sources returns the folders and files in which a change calls for another reading.
func (r *Repository) Sources() []string { return r.sources }

// Default returns the one ensemble that no other has as a step, or else the only model. It is empty if that is unclear.
func (r *Repository) Default() string {
	tops := map[string]bool{}
	var loaded []string
	for name, f := range r.folders {
		if r.Control.wants(name) {
			loaded = append(loaded, name)
			if f.written.GetEnsembleScheduling() != nil {
				tops[name] = true
			}
		}
	}
	for _, name := range loaded {
		for _, step := range r.folders[name].written.GetEnsembleScheduling().GetStep() {
			delete(tops, step.GetModelName())
		}
	}
	if len(tops) > 0 {
		loaded = slices.Collect(maps.Keys(tops))
	}
	if len(loaded) != 1 {
		return ""
	}
	return loaded[0]
}

// Failure returns a Model.Failure if every version of a model has one.
func (r *Repository) Failure(name string) (err error) {
	for _, m := range r.Versions(name) {
		err = m.Failure()
		if err == nil {
			return nil
		}
	}
	return err
}

// Refuse notes, for the index, why a model that is unloaded did not load.
func (r *Repository) Refuse(name string, cause error) {
	for _, m := range r.Versions(name) {
		m.refusal.Store(&cause)
	}
}
