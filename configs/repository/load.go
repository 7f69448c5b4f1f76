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

// newModel adds a version to a folder's models.
func (r *Repository) newModel(f *folder, version string) *Model {
	m := &Model{
		Name:          f.name,
		Version:       version,
		Labels:        map[string][]string{},
		folder:        f,
		history:       &history{},
		unboundInputs: map[int]bool{},
		consumers:     map[int]string{},
	}
	if r.Previous != nil {
		m.history = cmp.Or(r.Previous.histories[m.key()], m.history)
	}
	r.histories[m.key()] = m.history
	f.models = append(f.models, m)
	return m
}

// load makes the models of a folder and their graphs, unless that has been done. An ensemble's steps
// are loaded first.
func (r *Repository) load(ctx context.Context, f *folder) {
	if f.models != nil {
		return
	}
	if !r.Control.isLoaded(f.name) {
		r.newModel(f, r.Control.lastVersion(f.name)).planErr = ErrUnloaded
		return
	}
	if f.binding == nil && f.written.GetEnsembleScheduling() == nil {
		f.binding = r.others
	}

	f.loading = true
	defer func() { f.loading = false }()
	versions := f.servedVersions()
	if f.faults.Err() != nil {
		r.newModel(f, "").planErr = faultsError(f.faults)
		return
	}
	f.discardUnserved(versions)
	for i, version := range versions {
		r.loadVersion(ctx, r.newModel(f, strconv.FormatInt(version, 10)), i == len(versions)-1)
	}
}

// loadVersion adds the graph of one version of a model, or else sets its planErr.
func (r *Repository) loadVersion(ctx context.Context, m *Model, newest bool) {
	earlierFaults := len(m.faults) // the versions of a model share the list
	r.prepareModel(ctx, m)
	var g dag.Graph
	if m.planErr == nil && m.faults[earlierFaults:].Err() == nil {
		if m.isEnsemble() {
			g = r.ensembleGraph(ctx, m)
		} else {
			g = r.modelGraph(m)
		}
	}
	if faults := m.faults[earlierFaults:]; faults.Err() != nil {
		m.planErr = faultsError(faults)
	}
	if m.planErr == nil {
		r.addGraph(m, g, newest)
	}
}

// faultsError returns the faults that are not warnings, as one error with the code Unavailable.
func faultsError(faults dag.Faults) error {
	grave := slices.DeleteFunc(slices.Clone(faults), func(f dag.Fault) bool { return f.Warning })
	return dag.Errorf(dag.Unavailable, "%s", grave.Error())
}

// prepareModel works out a model's config and its tensors, and what keeps it from running here.
func (r *Repository) prepareModel(ctx context.Context, m *Model) {
	earlierFaults := len(m.faults)
	m.Config = proto.CloneOf(m.written)
	m.Config.Name = cmp.Or(m.Config.GetName(), m.Name)
	m.chooseBackend()
	m.validate()
	if m.faults[earlierFaults:].Err() == nil {
		err := m.fetchFiles(ctx)
		if err == nil {
			err = r.complete(ctx, m)
		}
		if err != nil {
			m.faultf(m.at(), "%v", err)
			return
		}
	}

	m.readTensors()
	r.readLabels(ctx, m)
	r.checkSupport(ctx, m)
	if m.openErr == nil && m.missingFiles != nil {
		m.openErr = fmt.Errorf("%s has no %s", m.dir, strings.Join(m.missingFiles, " and no "))
	}
	m.normalize()

	lacksTensors := m.inputs == nil || m.outputs == nil
	if lacksTensors && m.faults[earlierFaults:].Err() == nil {
		r.reportNoTensors(m)
	}
}

// readTensors fills the model's inputs and outputs, unless something that was not run here has to complete them.
func (m *Model) readTensors() {
	partial := slices.ContainsFunc(m.Config.GetInput(), isPartial) || slices.ContainsFunc(m.Config.GetOutput(), isPartial)
	if partial && m.completesElsewhere() {
		m.warnf(m.at("input"), "a tensor lacks its data_type or dims, which only the model's own backend can fill in")
		return
	}
	m.inputs = readSpecs(m, "input", m.Config.GetInput())
	m.outputs = readSpecs(m, "output", m.Config.GetOutput())
}

// checkSupport applies the model's binding. For a model that has none, it notes what tutti ignores or cannot run.
func (r *Repository) checkSupport(ctx context.Context, m *Model) {
	if m.binding != nil {
		m.applyBinding()
		return
	}
	if m.isEnsemble() {
		m.warnOfIgnored()
		return
	}
	if err := m.unsupported(); err != nil {
		m.openErr = unsupportedError{err}
		return
	}
	m.warnOfIgnored()
	if m.lacksFile() {
		m.missingFiles = append(m.missingFiles, m.file())
	}
	m.checkWarmup()
	r.warnOfOptional(ctx, m)
}

// reportNoTensors sets the planErr of a model that has no inputs or no outputs. That is a fault too, unless the
// model's code or file could have supplied them.
func (r *Repository) reportNoTensors(m *Model) {
	m.planErr = dag.Errorf(dag.Unavailable, "%s lists no inputs or no outputs", m.path)
	if m.mayAddTensors {
		return
	}
	switch {
	case m.binding != nil:
		r.Faults.Addf(m.binding.At, "model %q is rebound, so it needs its inputs and outputs in %s", m.Name, m.path)
	case m.openErr != nil && !m.isEnsemble():
		m.planErr = dag.Errorf(dag.Unavailable, "%w", m.openErr)
	default:
		m.faultf(m.at(), "the model needs at least one input and one output")
	}
}

// unsupportedError says why only Triton can run a model.
type unsupportedError struct{ cause error }

func (e unsupportedError) Error() string {
	return e.cause.Error() + ": send the model to a Triton server or rebind it, in an overlay (see tutti overlay)"
}
