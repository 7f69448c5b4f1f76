package repository

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Options say how a repository is read.
type Options struct {
	// Dir is a path or an s3:// reference.
	Dir   string
	Kinds []dag.Kind
	Files dag.Files
	// Buckets is the client through which Files gets s3:// files. A local repository needs none.
	Buckets *s3.Client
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

	// bindings rebind the models that they name.
	bindings []*binding
	// others, if not nil, rebinds every other model that is no ensemble.
	others *binding
}

// Repository is one reading of a repository.
type Repository struct {
	Options
	// Graphs are to be compiled, and their set given to Attach.
	Graphs []dag.Graph
	Faults dag.Faults

	folders     map[string]*folder
	models      []*Model
	endpoints   []*endpoint.Endpoint
	sources     []string
	histories   map[string]*history           // by Model.key
	completions map[string]*worker.Completion // by Repository.completionKey
}

// Read reads a repository. An error means that there is none, or that Control asks for a model that it lacks.
// All else that is wrong is in Faults.
func Read(ctx context.Context, options Options) (*Repository, error) {
	r := &Repository{
		Options:     options,
		folders:     map[string]*folder{},
		histories:   map[string]*history{},
		completions: map[string]*worker.Completion{},
	}
	if err := r.scan(ctx); err != nil {
		return nil, err
	}
	if r.Control != nil {
		r.applyOverrides(ctx)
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
		if err := r.Control.markLoaded(r.folders); err != nil {
			return nil, err
		}
	}

	for _, name := range names {
		f := r.folders[name]
		r.load(ctx, f)
		r.models = append(r.models, f.models...)
		for _, fault := range f.faults {
			fault.Warning = fault.Warning || !r.CheckOnly
			if r.Control.isLoaded(name) {
				r.Faults = append(r.Faults, fault)
			}
		}
	}
	r.Previous = nil // or every reading would keep all before it
	return r, ctx.Err()
}

// scan reads the folder of each model.
func (r *Repository) scan(ctx context.Context) error {
	store := storage{r.Buckets}
	if err := store.open(ctx, r.Dir); err != nil {
		return err
	}
	if store.exists(join(r.Dir, configFile)) {
		return fmt.Errorf("%s is the folder of one model: name the folder above it", r.Dir)
	}
	names, err := store.subfolders(r.Dir)
	if err != nil {
		return err
	}
	r.sources = []string{r.Dir}
	for _, name := range names {
		r.sources = append(r.sources, join(r.Dir, name))
		f := readFolder(ctx, store, r.Dir, name)
		if f == nil {
			if name != "__pycache__" {
				r.Faults = append(r.Faults, dag.Fault{
					At:      dag.Position{File: join(r.Dir, name)},
					Message: "this folder is left out: it has neither a " + configFile + " nor a version",
					Warning: true,
				})
			}
			continue
		}
		r.folders[name] = f
		r.sources = append(r.sources, f.path)
		for _, version := range f.versionDirs {
			r.sources = append(r.sources, join(f.dir, strconv.FormatInt(version, 10)))
		}
	}
	return nil
}

// Attach gives the models their plans and endpoints. It returns the warnings that compiling them has led to.
func (r *Repository) Attach(set *dag.Set) (warnings dag.Faults) {
	metrics := map[graphStep]*dag.Metrics{}
	for _, m := range r.models {
		if m.planErr != nil {
			continue
		}
		m.Plan, _ = set.Plan(m.key()) // a model with no planErr has a graph
		for _, i := range slices.Sorted(maps.Keys(m.unboundInputs)) {
			message := fmt.Sprintf("model %q: its input %q is bound to nothing, so it changes no answer", m.Name, m.inputs[i].name)
			warnings = append(warnings, dag.Fault{At: m.binding.At, Message: message, Warning: true})
		}
		steps, _ := m.Plan.Describe()
		for _, step := range steps {
			metrics[graphStep{m.key(), step.Name}] = step.Metrics
		}
	}
	for _, m := range r.models {
		r.endpoints = append(r.endpoints, m.makeEndpoints(set)...)
		for _, step := range m.graphSteps {
			if metrics[step] != nil {
				m.stepMetrics = append(m.stepMetrics, metrics[step])
			}
		}
	}
	return warnings
}

// Models returns every version of every model, by name and then by version.
func (r *Repository) Models() []*Model { return r.models }

// Versions returns the models of one name.
func (r *Repository) Versions(name string) []*Model {
	if f := r.folders[name]; f != nil {
		return f.models
	}
	return nil
}

// Sources returns the local folders and files in which a change calls for another reading.
func (r *Repository) Sources() []string { return slices.DeleteFunc(slices.Clone(r.sources), s3.IsRef) }

// Default returns the one ensemble that no other has as a step, or else the only model. It is empty if that is unclear.
func (r *Repository) Default() string {
	tops := map[string]bool{} // the ensembles that are no step of another
	var loaded []string
	for name, f := range r.folders {
		if r.Control.isLoaded(name) {
			loaded = append(loaded, name)
			if f.written.GetEnsembleScheduling() != nil {
				tops[name] = true
			}
		}
	}
	for _, name := range loaded {
		for _, member := range r.folders[name].memberNames() {
			delete(tops, member)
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

// RecordLoadFailure notes why a model that stays unloaded did not load, for Model.Ready to return.
func (r *Repository) RecordLoadFailure(name string, cause error) {
	for _, m := range r.Versions(name) {
		m.loadFailure.Store(&cause)
	}
}
