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

// step is one of an ensemble.
type step struct {
	index           int
	name            string // unlike any other's
	inputs, outputs []edge
	// model is nil if its tensors are not known, which lets a check go on without them.
	model *Model
}

// edge joins a model's tensor to one of the ensemble.
type edge struct {
	key, tensor string
	port        int
}

// origin is where a tensor of an ensemble comes from.
type origin struct {
	step *step // nil for an input
	edge
	used bool
}

// ref spells it as a graph does.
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

// readSteps finds the models of an ensemble's steps, and checks their wiring as Triton does.
func (r *Repository) readSteps(ctx context.Context, m *Model) (origins map[string]*origin) {
	written := m.Config.GetEnsembleScheduling().GetStep()
	if len(written) == 0 || len(written) > maxSteps {
		m.faultf(m.at("ensemble_scheduling"), "the ensemble has %d steps, and needs from 1 to %d", len(written), maxSteps)
		return nil
	}
	origins = map[string]*origin{}
	for i, in := range m.inputs {
		origins[in.name] = &origin{edge: edge{tensor: in.name, port: i}}
	}
	seen := map[string]int{}
	for i, w := range written {
		s := r.readStep(ctx, m, i, w)
		for base := s.name; seen[s.name] > 0; s.name = fmt.Sprintf("%s#%d", base, seen[base]) {
			seen[base]++
		}
		seen[s.name] = 1
		m.steps = append(m.steps, s)
		for _, e := range s.outputs {
			if origins[e.tensor] != nil {
				m.faultf(m.atStep(i, "output_map", e.tensor), "step %q gives the tensor %q, which already comes from %s", s.name, e.tensor, origins[e.tensor].ref())
			} else {
				origins[e.tensor] = &origin{step: s, edge: e}
			}
		}
	}
	earlier := len(m.faults)
	consume := func(at dag.Position, who, name string, by *Model, want tensor.Type) {
		o := origins[name]
		if o == nil {
			m.faultf(at, "%s: %s", who, suggest.Unknown("tensor", name, slices.Sorted(maps.Keys(origins))))
			return
		}
		o.used = true
		if from, t := o.declared(m); from != nil && by != nil && !want.Admits(t) && !by.whole(want).Admits(from.whole(t)) {
			m.faultf(at, "%s is %s, but the tensor %q is %s, from %s", who, by.wording(want), name, from.wording(t), o.ref())
		}
	}
	for _, s := range m.steps {
		for _, e := range s.inputs {
			by := s.model
			want := tensor.Type{}
			if by != nil && e.port >= 0 {
				want = by.inputs[e.port].dims
			} else {
				by = nil
			}
			consume(m.atStep(s.index, "input_map", e.key), fmt.Sprintf("step %q: input %q", s.name, e.key), e.tensor, by, want)
		}
	}
	for _, out := range m.outputs {
		consume(m.at("output", out.name), fmt.Sprintf("output %q", out.name), out.name, m, out.inner)
	}
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		switch o := origins[name]; {
		case o.used || len(m.faults) > earlier: // its reader may only have misspelt it
		case o.step == nil:
			defer m.faultf(m.at("input", name), "no step reads the input %q", name)
		default:
			defer m.faultf(m.atStep(o.step.index, "output_map", name), "nothing reads the tensor %q: leave it out of output_map", name)
		}
	}
	return origins
}

func (m *Model) wording(t tensor.Type) string {
	if m.maxBatch() > 0 {
		return t.String() + " after the batch axis"
	}
	return t.String()
}

func (r *Repository) readStep(ctx context.Context, m *Model, index int, written *pb.ModelEnsembling_Step) *step {
	s := &step{index: index, name: stepName(written.GetModelName()), model: r.member(ctx, m, index, written)}
	if len(written.GetInputMap()) == 0 || len(written.GetOutputMap()) == 0 {
		m.faultf(m.atStep(index), "step %q needs an input_map and an output_map", s.name)
	}
	var inputs, outputs []spec
	if s.model != nil {
		inputs = s.model.inputs
		outputs = s.model.outputs
	}
	edges := func(role string, mapping map[string]string, specs []spec) (all []edge) {
		for _, key := range slices.Sorted(maps.Keys(mapping)) {
			e := edge{key, mapping[key], specIndex(specs, key)}
			all = append(all, e)
			if e.port < 0 && s.model != nil && s.model.mayGrow {
				s.model = nil
			} else if e.port < 0 && s.model != nil {
				m.faultf(m.atStep(index, role+"_map", key), "step %q: %s", s.name, suggest.Unknown(role, key, specNames(specs)))
			}
		}
		slices.SortStableFunc(all, func(a, b edge) int { return a.port - b.port })
		return all
	}
	s.inputs, s.outputs = edges("input", written.GetInputMap(), inputs), edges("output", written.GetOutputMap(), outputs)
	if s.model == nil {
		return s
	}
	for _, in := range inputs {
		if _, mapped := written.GetInputMap()[in.name]; !mapped && !in.optional {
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

// member returns the model of a step, or nil. If that is not the ensemble's own fault, it sets the ensemble's obstacle.
func (r *Repository) member(ctx context.Context, m *Model, index int, written *pb.ModelEnsembling_Step) *Model {
	name := written.GetModelName()
	version := written.GetModelVersion()
	f := r.folders[name]
	switch {
	case f == nil:
		m.faultf(m.atStep(index), "%s", suggest.Unknown("model", name, slices.Sorted(maps.Keys(r.folders))))
		return nil
	case f.visiting:
		m.faultf(m.atStep(index), "ensembles form a cycle: %q has the step %q, which leads back to it", m.Name, name)
		return nil
	}
	r.load(ctx, f)
	member := f.models[len(f.models)-1]
	at := slices.IndexFunc(f.models, func(other *Model) bool { return other.Version == strconv.FormatInt(version, 10) })
	switch {
	case at >= 0:
		member = f.models[at]
	case version == -1 || member.Config == nil || version > 0 && f.found == nil:
	case version == 0:
		m.faultf(m.atStep(index), "step %q has no model_version, which means version 0: write model_version: -1 for the newest", name)
	default:
		m.faultf(m.atStep(index, "model_version"), "step %q names version %d, which is not served: the newest is %s", name, version, member.Version)
	}
	if member.err != nil {
		m.obstacle = dag.Errorf(dag.Unavailable, "its step %q is not available: %w", name, member.err)
		return nil
	}
	return member
}
