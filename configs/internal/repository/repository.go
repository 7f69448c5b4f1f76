package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/kserve/pb"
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
	Python  worker.Options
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
	sources   []string
	records   map[string]*record
	completed map[string]*pb.ModelConfig
}

// Read reads a repository. Its error says that there is none, and all else that is wrong is in Faults.
func Read(ctx context.Context, options Options) (*Repository, error) {
	r := &Repository{Options: options, folders: map[string]*folder{}, records: map[string]*record{}, completed: map[string]*pb.ModelConfig{}}
	if err := r.scan(); err != nil {
		return nil, err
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
		r.folders[name], r.sources = f, append(r.sources, f.path)
		for _, version := range f.found {
			r.sources = append(r.sources, filepath.Join(f.dir, strconv.FormatInt(version, 10)))
		}
	}
	return nil
}

func (r *Repository) newModel(f *folder, version string) *Model {
	m := &Model{Name: f.name, Version: version, Labels: map[string][]string{}, consumers: map[int]string{}, unread: map[int]bool{}, folder: f, record: &record{}}
	if r.Previous != nil {
		m.record = cmp.Or(r.Previous.records[m.key()], m.record)
	}
	r.records[m.key()], f.models = m.record, append(f.models, m)
	return m
}

// load makes the models of a folder and their graphs, after those of its steps.
func (r *Repository) load(ctx context.Context, f *folder) {
	if f.models != nil {
		return
	}
	if !r.Control.wants(f.name) {
		r.newModel(f, r.Control.lastVersion(f.name)).err = ErrUnloaded
		return
	}
	if f.binding == nil && f.written.GetEnsembleScheduling() == nil {
		f.binding = r.others
	}
	f.visiting = true
	defer func() { f.visiting = false }()
	versions := f.versions()
	if f.faults.Err() != nil {
		r.newModel(f, "").err = unavailable(f.faults)
		return
	}
	for i, version := range versions {
		m, earlier := r.newModel(f, strconv.FormatInt(version, 10)), len(f.faults)
		r.describe(ctx, m)
		var g dag.Graph
		switch {
		case m.err != nil || f.faults[earlier:].Err() != nil:
		case m.isEnsemble():
			g = r.ensembleGraph(ctx, m)
		default:
			g = r.modelGraph(m)
		}
		if f.faults[earlier:].Err() != nil {
			m.err = unavailable(f.faults[earlier:])
		}
		if m.err == nil {
			r.add(m, g, i == len(versions)-1)
		}
	}
}

// unavailable words the faults that are not warnings.
func unavailable(faults dag.Faults) error {
	return dag.Errorf(dag.Unavailable, "%s", slices.DeleteFunc(slices.Clone(faults), func(f dag.Fault) bool { return f.Warning }).Error())
}

// describe works out a model's config and its tensors, and what keeps it from running here.
func (r *Repository) describe(ctx context.Context, m *Model) {
	earlier := len(m.faults)
	m.Config = proto.CloneOf(m.written)
	m.Config.Name = cmp.Or(m.Config.GetName(), m.Name)
	m.chooseBackend()
	if m.validate(); m.faults[earlier:].Err() == nil {
		if err := r.complete(ctx, m); err != nil {
			m.faultf(m.at(), "%v", err)
			return
		}
	}
	if partial := slices.ContainsFunc(m.Config.GetInput(), isPartial) || slices.ContainsFunc(m.Config.GetOutput(), isPartial); partial && m.completesElsewhere() {
		m.warnf(m.at("input"), "a tensor lacks its data_type or dims, which only the model's own backend can fill in")
	} else {
		m.inputs, m.outputs = readSpecs(m, "input", m.Config.GetInput()), readSpecs(m, "output", m.Config.GetOutput())
	}
	r.readLabels(m)
	if m.binding != nil {
		m.dropSettings()
	} else if m.isEnsemble() {
		m.warnOfIgnored()
	} else if err := m.foreign(); err != nil {
		m.obstacle = foreignError{err}
	} else {
		if m.warnOfIgnored(); m.lacksFile() {
			m.missing = append(m.missing, m.file())
		}
		m.checkWarmup()
	}
	if m.obstacle == nil && m.missing != nil {
		m.obstacle = fmt.Errorf("%s has no %s", m.dir, strings.Join(m.missing, " and no "))
	}
	if m.normalize(); m.inputs != nil && m.outputs != nil || m.faults[earlier:].Err() != nil {
		return
	}
	switch m.err = dag.Errorf(dag.Unavailable, "%s lists no inputs or no outputs", m.path); {
	case m.mayGrow:
	case m.binding != nil:
		r.Faults.Addf(m.binding.At, "model %q is rebound, so it needs its inputs and outputs in %s", m.Name, m.path)
	case m.obstacle != nil && !m.isEnsemble():
		m.err = dag.Errorf(dag.Unavailable, "%w", m.obstacle)
	default:
		m.faultf(m.at(), "the model needs at least one input and one output")
	}
}

// foreignError says why only Triton can run a model.
type foreignError struct{ cause error }

func (e foreignError) Error() string {
	return e.cause.Error() + ": send the model to a Triton server or rebind it, in an overlay (see tutti overlay)"
}

// add files a model's graph. The newest version also answers to the model's plain name.
func (r *Repository) add(m *Model, g dag.Graph, newest bool) {
	g.Name, g.Title, g.At, g.Meta, g.Foreign, g.Apart = m.key(), m.key(), m.at(), m, true, !r.CheckOnly
	if newest {
		g.Title, g.Aliases = m.Name, []string{m.Name + "/-1"}
		if g.Whole {
			r.Graphs = append(r.Graphs, m.view(g))
		} else {
			g.Aliases = append(g.Aliases, m.Name)
		}
	}
	r.Graphs = append(r.Graphs, g)
}

// Attach gives the models their plans. It returns the warnings that compiling them has led to.
func (r *Repository) Attach(set *dag.Set) (warnings dag.Faults) {
	labels := map[[2]string]*dag.Label{}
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
			if loaded = append(loaded, name); f.written.GetEnsembleScheduling() != nil {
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

// Failure returns why no version of a model is ready or on its way, unless that is because it is unloaded.
func (r *Repository) Failure(name string) (err error) {
	for _, m := range r.Versions(name) {
		if m.Plan == nil {
			err = m.err
		} else if err = m.Plan.Failure(); err == nil {
			return nil
		}
	}
	if errors.Is(err, ErrUnloaded) {
		return nil
	}
	return err
}

// Refuse notes, for the index, why a model that is unloaded did not load.
func (r *Repository) Refuse(name string, cause error) {
	for _, m := range r.Versions(name) {
		m.refusal.Store(&cause)
	}
}
