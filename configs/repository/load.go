package repository

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/dag"
)

func (r *Repository) newModel(f *folder, version string) *Model {
	m := &Model{Name: f.name, Version: version, Labels: map[string][]string{}, consumers: map[int]string{}, unread: map[int]bool{}, folder: f, record: &record{}}
	if r.Previous != nil {
		m.record = cmp.Or(r.Previous.records[m.key()], m.record)
	}
	r.records[m.key()] = m.record
	f.models = append(f.models, m)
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
		m := r.newModel(f, strconv.FormatInt(version, 10))
		earlier := len(f.faults)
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
	m.validate()
	if m.faults[earlier:].Err() == nil {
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
		m.warnOfIgnored()
		if m.lacksFile() {
			m.missing = append(m.missing, m.file())
		}
		m.checkWarmup()
		r.warnOfOptional(ctx, m)
	}
	if m.obstacle == nil && m.missing != nil {
		m.obstacle = fmt.Errorf("%s has no %s", m.dir, strings.Join(m.missing, " and no "))
	}
	m.normalize()
	if m.inputs != nil && m.outputs != nil || m.faults[earlier:].Err() != nil {
		return
	}
	m.err = dag.Errorf(dag.Unavailable, "%s lists no inputs or no outputs", m.path)
	switch {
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

// add files a model's graph. The plan of the newest version has the model's plain name, and any other has its key.
func (r *Repository) add(m *Model, g dag.Graph, newest bool) {
	m.newest = newest
	g.Name = m.key()
	g.Keys = []string{m.key()}
	g.KeysOnly = true
	g.At = m.at()
	g.AllowUnderscore = true
	g.Isolated = !r.CheckOnly
	if newest {
		g.Name = m.Name
		// Triton calls the newest version -1. The cache keys of models that call others have a digest of these keys.
		g.Keys = append(g.Keys, m.Name+"/-1")
		// The plain name finds a plan of rows: this one, or else its view.
		g.KeysOnly = m.Whole()
		if m.Whole() {
			r.Graphs = append(r.Graphs, m.view(g, r.Typed))
		}
	}
	r.Graphs = append(r.Graphs, g)
}
