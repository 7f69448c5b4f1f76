package repository

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// stepName returns a model's name as that of a step, in which a dot would part it from its output.
func stepName(model string) string { return strings.ReplaceAll(model, ".", "_") }

func (m *Model) wholePorts(specs []spec) (ports []dag.Port) {
	for _, s := range specs {
		ports = append(ports, dag.Port{Name: s.name, Type: m.whole(s.dims), Optional: s.optional})
	}
	return ports
}

// around returns a graph with one step, whose ports are the graph's own.
func around(node dag.Node, inputs, outputs []dag.Port) dag.Graph {
	var g dag.Graph
	for _, in := range inputs {
		g.Inputs = append(g.Inputs, dag.Input{Name: in.Name, At: node.At, Type: in.Type, Optional: in.Optional})
		node.Wires = append(node.Wires, dag.Wire{Name: in.Name, From: []string{in.Name}, At: node.At})
	}
	for _, out := range outputs {
		g.Outputs = append(g.Outputs, dag.Wire{Name: out.Name, From: []string{node.Name + "." + out.Name}, At: node.At})
	}
	g.Nodes = []dag.Node{node}
	return g
}

// bindingOrNone stands for a model that is not rebound by one that changes no name.
func (m *Model) bindingOrNone() *binding {
	if m.binding != nil {
		return m.binding
	}
	kind := cmp.Or(m.Config.GetBackend(), m.Config.GetPlatform(), "unknown")
	if kind == onnxBackend {
		kind = onnxKind
	}
	return &binding{Node: dag.Node{Kind: kind, At: m.at()}}
}

// node returns what a model's step has wherever it stands.
func (r *Repository) node(m *Model, name string) dag.Node {
	node := m.bindingOrNone().Node
	node.Name = name
	if r.Caching && m.Config.GetResponseCache().GetEnable() {
		node.Cache = true
		node.Pure = new(true)
	}
	return node
}

// modelGraph returns that of a model that is no ensemble.
func (r *Repository) modelGraph(m *Model) dag.Graph {
	node := r.node(m, stepName(m.Name))
	m.places = append(m.places, [2]string{m.key(), node.Name})
	if node.Kind == onnxKind && m.binding == nil && m.obstacle == nil {
		node.Keys = map[string]dag.Position{}
		for _, s := range slices.Concat(m.inputs, m.outputs) {
			node.Keys[strconv.Quote(s.name)] = m.at(s.name)
		}
		var err error
		m.kind, err = r.native(onnxKind, m.onnxKeys())
		if err != nil {
			m.faultf(m.at(), "%v", err)
		}
	}
	if m.binding == nil || m.kind != nil {
		node.Config = &leaf{recipe: m.recipe(), Python: r.Python, m: m, python: r.worker(m)}
	}
	return around(node, m.wholePorts(m.inputs), m.wholePorts(m.outputs))
}

// merges reports whether the config lets the rows of several requests share a call.
func (m *Model) merges() bool { return m.maxBatch() > 0 && m.Config.GetDynamicBatching() != nil }

func (m *Model) onnxKeys() keys {
	given := keys{"model": {absolute(filepath.Join(m.dir, m.file()))}}
	count, gpu := m.instances()
	if !gpu {
		given["device"] = []string{"cpu"}
	}
	gpus := m.gpus()
	// In Triton each instance on the CPU uses every core. Here only a lone one does, and several would have one each.
	if count == 1 || wantsGPU(m.written) || wantsGPU(m.Config) && count != usualONNXInstances*len(gpus) {
		cards := max(1, len(gpus))
		given["instances"] = []string{strconv.Itoa((count + cards - 1) / cards)}
	}
	key := "device_id"
	if len(gpus) > 1 {
		key = "device_ids"
	}
	for _, id := range gpus {
		given[key] = append(given[key], strconv.Itoa(int(id)))
	}
	if m.merges() {
		given["batch"] = []string{"true"}
		given["max_batch_size"] = []string{strconv.Itoa(m.maxBatch())}
	}
	return given
}

// recipe is what a fingerprint needs of a step beside the model's config.
type recipe struct {
	Kind            dag.Config
	Inputs, Outputs dag.Map[string]
	Rows            *bool
}

func (m *Model) recipe() recipe {
	b := m.bindingOrNone()
	return recipe{m.kind, b.inputs, b.outputs, b.rows}
}

// leaf is the step of a model that is no ensemble. It takes and gives whole tensors.
type leaf struct {
	recipe
	Python worker.Options

	m      *Model
	python *worker.Model
}

func (l *leaf) Check(ctx context.Context, site *dag.Site) (signature dag.Signature, err error) {
	m := l.m
	switch {
	case m.obstacle != nil:
		signature.Open = func(context.Context) (dag.Step, error) { return nil, m.obstacle }
	case m.kind == nil:
		signature, err = l.checkPython(ctx, site)
	default:
		signature, err = l.checkKind(ctx, site)
	}
	if err != nil {
		return signature, err
	}
	signature.Inputs = m.wholePorts(m.inputs)
	signature.Outputs = m.wholePorts(m.outputs)
	signature.Traits.Streams = m.decoupled()
	signature.Traits.Decoupled = m.decoupled()
	signature.Hooks.NewFollower = nil
	signature.Flow = dag.RowWise
	signature.Bind = nil
	signature.Caching.Salt = signature.Caching.Salt + m.salt()
	open := signature.Open
	signature.Open = func(ctx context.Context) (dag.Step, error) {
		step, err := open(ctx)
		if err != nil {
			return nil, err
		}
		s := m.serve(step)
		if err := s.warm(ctx); err != nil {
			return nil, errors.Join(err, s.Close())
		}
		return s, nil
	}
	return signature, nil
}

func (l *leaf) checkPython(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	model := *l.python
	for _, in := range l.m.inputs {
		model.Inputs = append(model.Inputs, dag.Port{Name: in.name, Type: l.m.whole(in.inner), Optional: in.optional})
	}
	for _, out := range l.m.outputs {
		// Triton passes on whatever type and shape the model gives.
		model.Outputs = append(model.Outputs, dag.Port{Name: out.name, Type: tensor.AnyShape(tensor.Any)})
	}
	return model.Check(ctx, site)
}

// facing returns the shape that the model's step works with. A remote server does its own reshaping.
func (m *Model) facing(s spec) tensor.Type {
	if m.binding != nil && m.binding.Kind == tritonKind {
		return s.dims
	}
	return s.inner
}

// ways returns, in the order to try them, whether a kind is given rows or else whole tensors.
func (m *Model) ways() []bool {
	listed := !slices.ContainsFunc(m.inputs, func(s spec) bool { return m.facing(s).Rank() == 0 || m.facing(s).Shape[0] > 1 })
	switch b := m.binding; {
	case b == nil && m.merges():
		return []bool{true, false}
	case b == nil:
		return []bool{false}
	case m.maxBatch() > 0:
		return []bool{true}
	case b.rows != nil:
		return []bool{*b.rows}
	case listed && (b.Kind == tokenizeKind || b.Kind == transformerKind || b.Kind == poolKind):
		return []bool{true, false}
	case listed:
		return []bool{false, true}
	}
	return []bool{false}
}

func (l *leaf) checkKind(ctx context.Context, site *dag.Site) (_ dag.Signature, first error) {
	m := l.m
	for _, rows := range m.ways() {
		f, err := m.fit(ctx, site)
		if err != nil {
			return dag.Signature{}, err
		}
		one := func(s spec) tensor.Type {
			t := m.whole(m.facing(s))
			if rows {
				t.Shape = t.Shape[1:]
			}
			return t
		}
		var inputs []dag.Port
		for _, in := range m.inputs {
			inputs = append(inputs, dag.Port{Name: in.name, Type: one(in)})
		}
		var outputs []tensor.Type
		for _, out := range m.outputs {
			outputs = append(outputs, one(out))
		}
		if err := f.bind(inputs, outputs); err != nil {
			first = cmp.Or(first, err)
			continue
		}
		signature := f.kind
		signature.Open = func(ctx context.Context) (dag.Step, error) {
			step, err := f.open(ctx)
			if rows {
				step = stacked(step, inputs, f.gives)
			}
			if m.decoupled() {
				step = responding(step)
			}
			return holding{step, f}, err
		}
		return signature, nil
	}
	return dag.Signature{}, first
}
