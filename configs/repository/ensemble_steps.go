package repository

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

const maxSteps = 1000

// ensembleStep is one step of an ensemble_scheduling.
type ensembleStep struct {
	index           int
	name            string // unique within the ensemble
	inputs, outputs []edge
	// model is nil if its tensors are not known, which lets a check go on without them.
	model *Model
}

// edge is one entry of a step's input_map or output_map.
type edge struct {
	key    string // the model's name for the tensor
	tensor string // the ensemble's name for it
	port   int    // its index among the model's inputs or outputs, or -1
}

// origin is where a tensor of an ensemble comes from.
type origin struct {
	step *ensembleStep // nil for an input
	edge
	used bool
}

// ref returns the name by which a dag.Wire refers to the tensor.
func (o *origin) ref() string {
	if o.step == nil {
		return o.tensor
	}
	return o.step.name + "." + o.key
}

// declared returns the model whose config has the tensor, and its type there. The model is nil if that is not known.
func (o *origin) declared(ensemble *Model) (*Model, tensor.Type) {
	switch {
	case o.step == nil:
		return ensemble, ensemble.inputs[o.port].inner
	case o.step.model == nil || o.port < 0:
		return nil, tensor.Type{}
	}
	return o.step.model, o.step.model.outputs[o.port].dims
}

// readSteps finds the models of an ensemble's steps, and checks their wiring as Triton does. It returns the origin of
// each of the ensemble's tensors.
func (r *Repository) readSteps(ctx context.Context, m *Model) map[string]*origin {
	configs := m.Config.GetEnsembleScheduling().GetStep()
	if len(configs) == 0 || len(configs) > maxSteps {
		m.faultf(m.at("ensemble_scheduling"), "the ensemble has %d steps, and needs from 1 to %d", len(configs), maxSteps)
		return nil
	}
	origins := map[string]*origin{}
	for i, in := range m.inputs {
		origins[in.name] = &origin{edge: edge{tensor: in.name, port: i}}
	}
	nameUses := map[string]int{}
	for i, config := range configs {
		s := r.readStep(ctx, m, i, config)
		s.name = uniqueName(s.name, nameUses)
		m.steps = append(m.steps, s)
		for _, e := range s.outputs {
			if earlier := origins[e.tensor]; earlier != nil {
				m.faultf(m.atStep(i, "output_map", e.tensor),
					"step %q gives the tensor %q, which already comes from %s", s.name, e.tensor, earlier.ref())
				continue
			}
			origins[e.tensor] = &origin{step: s, edge: e}
		}
	}

	earlierFaults := len(m.faults)
	m.checkReaders(origins)
	if len(m.faults) == earlierFaults { // otherwise a tensor's reader may only have misspelt it
		m.checkAllUsed(origins)
	}
	return origins
}

// uniqueName returns a name, or NAME#2, NAME#3 and so on if it is taken. It counts the use.
func uniqueName(base string, uses map[string]int) string {
	name := base
	for uses[name] > 0 {
		uses[base]++
		name = fmt.Sprintf("%s#%d", base, uses[base])
	}
	uses[name] = 1
	return name
}

// tensorReader is a step's input or an ensemble's output.
type tensorReader struct {
	at    dag.Position
	label string // for faults
	// model declares the reader with the type want. It is nil if the type is not known.
	model *Model
	want  tensor.Type
}

// checkReaders checks that each tensor that is read has an origin of a fitting type, and marks that origin as used.
func (m *Model) checkReaders(origins map[string]*origin) {
	for _, s := range m.steps {
		for _, e := range s.inputs {
			reader := tensorReader{
				at:    m.atStep(s.index, "input_map", e.key),
				label: fmt.Sprintf("step %q: input %q", s.name, e.key),
			}
			if s.model != nil && e.port >= 0 {
				reader.model = s.model
				reader.want = s.model.inputs[e.port].dims
			}
			m.checkReader(reader, e.tensor, origins)
		}
	}
	for _, out := range m.outputs {
		reader := tensorReader{at: m.at("output", out.name), label: fmt.Sprintf("output %q", out.name), model: m, want: out.inner}
		m.checkReader(reader, out.name, origins)
	}
}

func (m *Model) checkReader(reader tensorReader, name string, origins map[string]*origin) {
	source := origins[name]
	if source == nil {
		m.faultf(reader.at, "%s: %s", reader.label, suggest.Unknown("tensor", name, slices.Sorted(maps.Keys(origins))))
		return
	}
	source.used = true
	writer, given := source.declared(m)
	if writer == nil || reader.model == nil {
		return
	}
	if !reader.want.Admits(given) && !reader.model.wholeType(reader.want).Admits(writer.wholeType(given)) {
		m.faultf(reader.at, "%s is %s, but the tensor %q is %s, from %s",
			reader.label, reader.model.describeType(reader.want), name, writer.describeType(given), source.ref())
	}
}

// checkAllUsed reports the tensors that nothing reads.
func (m *Model) checkAllUsed(origins map[string]*origin) {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(origins))) {
		source := origins[name]
		if source.used {
			continue
		}
		if source.step == nil {
			m.faultf(m.at("input", name), "no step reads the input %q", name)
		} else {
			m.faultf(m.atStep(source.step.index, "output_map", name), "nothing reads the tensor %q: leave it out of output_map", name)
		}
	}
}

// describeType words the dims of one of the model's tensors for a fault.
func (m *Model) describeType(t tensor.Type) string {
	if m.maxBatch() > 0 {
		return t.String() + " after the batch axis"
	}
	return t.String()
}

func (r *Repository) readStep(ctx context.Context, m *Model, index int, config *pb.ModelEnsembling_Step) *ensembleStep {
	s := &ensembleStep{index: index, name: stepName(config.GetModelName()), model: r.findMember(ctx, m, index, config)}
	if len(config.GetInputMap()) == 0 || len(config.GetOutputMap()) == 0 {
		m.faultf(m.atStep(index), "step %q needs an input_map and an output_map", s.name)
	}
	var inputs, outputs []spec
	if s.model != nil {
		inputs = s.model.inputs
		outputs = s.model.outputs
	}
	s.inputs = m.readEdges(s, "input", config.GetInputMap(), inputs)
	s.outputs = m.readEdges(s, "output", config.GetOutputMap(), outputs)
	if s.model == nil {
		return s
	}

	for _, in := range inputs {
		if _, mapped := config.GetInputMap()[in.name]; !mapped && !in.optional {
			m.faultf(m.atStep(index), "step %q: input_map lacks the model's input %q", s.name, in.name)
		}
	}
	for _, e := range s.outputs {
		s.model.consumers[e.port] = m.Name
	}
	if limit := s.model.maxBatch(); limit > 0 && limit < m.maxBatch() {
		m.faultf(m.atStep(index), "step %q has max_batch_size %d, which is less than the ensemble's %d", s.name, limit, m.maxBatch())
	}
	return s
}

// readEdges reads a step's input_map or output_map, in the order of the model's tensors. If it names a tensor that the
// model's code may yet add, the step's model becomes unknown.
func (m *Model) readEdges(s *ensembleStep, role string, mapping map[string]string, specs []spec) (edges []edge) {
	for _, key := range slices.Sorted(maps.Keys(mapping)) {
		e := edge{key: key, tensor: mapping[key], port: specIndex(specs, key)}
		edges = append(edges, e)
		if e.port >= 0 || s.model == nil {
			continue
		}
		if s.model.mayAddTensors {
			s.model = nil
		} else {
			m.faultf(m.atStep(s.index, role+"_map", key), "step %q: %s", s.name, suggest.Unknown(role, key, specNames(specs)))
		}
	}
	slices.SortStableFunc(edges, func(a, b edge) int { return a.port - b.port })
	return edges
}

// findMember loads and returns the model of an ensemble's step. If it returns nil, it has given the ensemble a fault,
// or an openErr where the cause lies with the step's model.
func (r *Repository) findMember(ctx context.Context, m *Model, index int, config *pb.ModelEnsembling_Step) *Model {
	name := config.GetModelName()
	f := r.folders[name]
	switch {
	case f == nil:
		m.faultf(m.atStep(index), "%s", suggest.Unknown("model", name, slices.Sorted(maps.Keys(r.folders))))
		return nil
	case f.loading:
		m.faultf(m.atStep(index), "ensembles form a cycle: %q has the step %q, which leads back to it", m.Name, name)
		return nil
	}
	r.load(ctx, f)
	member := m.chooseMemberVersion(f, index, config.GetModelVersion())
	if member.planErr != nil {
		m.openErr = dag.Errorf(dag.Unavailable, "its step %q is not available: %w", name, member.planErr)
		return nil
	}
	return member
}

// chooseMemberVersion returns the version of a folder's model that a step names. After a fault it returns the newest.
func (m *Model) chooseMemberVersion(f *folder, index int, version int64) *Model {
	for _, member := range f.models {
		if member.Version == strconv.FormatInt(version, 10) {
			return member
		}
	}
	newest := f.models[len(f.models)-1]
	anyVersionIsAssumed := version > 0 && f.versionDirs == nil
	if version == -1 || newest.Config == nil || anyVersionIsAssumed {
		return newest
	}
	if version == 0 {
		m.faultf(m.atStep(index),
			"step %q has no model_version, which means version 0: write model_version: -1 for the newest", f.name)
	} else {
		m.faultf(m.atStep(index, "model_version"),
			"step %q names version %d, which is not served: the newest is %s", f.name, version, newest.Version)
	}
	return newest
}
