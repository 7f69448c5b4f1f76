package dag

import (
	"fmt"
	"slices"

	"github.com/expr-lang/expr"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/step/formula"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// bind checks the types of a step's inputs, and learns those of its outputs. The steps that it reads are bound.
func (b *builder) bind(n *node) {
	if n.blind {
		b.forget(n)
		if n.pending != nil {
			b.bindLevels(n)
			b.bindCondition(n)
		}
		return
	}
	b.wireWindows(n)
	given := slices.Clone(n.Inputs)
	known := true
	for i, port := range n.Inputs {
		l := &n.links[i]
		where := fmt.Sprintf("step %q: input %q", n.Name, port.Name)
		given[i].Type, given[i].Padding = b.join(where, *l)
		if len(l.from) == 1 {
			given[i].Summary = l.from[0].output().Summary
		}
		if !port.Type.Admits(given[i].Type) {
			b.faults.Addf(l.at, "%s needs %s, but %s is %s", where, port.Type, l.from[0], given[i].Type)
			given[i].Type = unknownType
		}
		l.recheck = !port.Type.Covers(given[i].Type)
		known = known && (given[i].Type.Known() || port.Optional && len(l.from) == 0)
		given[i].Type = narrowed(given[i].Type, port.Type)
	}
	b.bindLevels(n)
	b.bindCondition(n)
	summaries := b.askSummaries(n, given)
	if n.Bind != nil && (!known || !b.bindOutputsOf(n, given)) {
		b.forget(n)
	}
	for i, port := range n.Outputs {
		n.Outputs[i].Summary = summaries[i]
		if port.Padding != nil { // the prefix also tells apart two steps that call the same ensemble
			n.Outputs[i].Padding = &Padding{port.Padding.Value, port.Padding.Mask, n.Name + "." + port.Padding.Source}
		}
	}
	b.bindFallback(n)
	n.made = digest(n.made, n.Caching.Salt, n.Flow, given, n.Outputs)
}

// narrowed adds to a given type what its port's type says, which the plan checks on each value.
func narrowed(given, port tensor.Type) tensor.Type {
	switch {
	case !given.Known() || port.AnyRank:
		return given
	case given.AnyRank:
		return tensor.TypeOf(given.DType, port.Shape...)
	}
	shape := slices.Clone(given.Shape)
	for axis, size := range port.Shape {
		shape[axis] = max(shape[axis], size)
	}
	return tensor.TypeOf(given.DType, shape...)
}

func (b *builder) forget(n *node) {
	for i := range n.Outputs {
		n.Outputs[i].Type = unknownType
	}
}

func (b *builder) bindOutputsOf(n *node, given []Port) bool {
	var outputs []Port
	err := guarded(func() (err error) {
		outputs, err = n.Bind(given)
		return err
	})
	if err == nil && !slices.Equal(portNames(outputs), portNames(n.Outputs)) {
		err = fmt.Errorf("bug: kind %s declared the outputs %v, and then bound %v", n.Kind, portNames(n.Outputs), portNames(outputs))
	}
	if err != nil {
		b.report(n, err)
		return false
	}
	n.Outputs = slices.Clone(outputs)
	return true
}

// join returns the type that holds every tensor of a link.
func (b *builder) join(where string, l link) (tensor.Type, *Padding) {
	if len(l.from) == 0 {
		return unknownType, nil
	}
	first := l.from[0].output()
	if len(l.from) == 1 {
		return first.Type, first.Padding
	}
	joined := tensor.Type{DType: first.Type.DType, Shape: slices.Clone(first.Type.Shape), AnyRank: first.Type.AnyRank}
	for _, s := range l.from[1:] {
		switch other := s.output().Type; {
		case !joined.Known() || !other.Known():
			return unknownType, nil
		case joined.DType != other.DType || !joined.AnyRank && !other.AnyRank && joined.Rank() != other.Rank():
			b.faults.Addf(l.at, "%s joins %s, which is %s, with %s, which is %s: they must be of one type",
				where, l.from[0], first.Type, s, other)
			return unknownType, nil
		case joined.AnyRank || other.AnyRank:
			joined = tensor.AnyShape(joined.DType)
		default:
			for axis, size := range other.Shape {
				if joined.Shape[axis] != size {
					joined.Shape[axis] = tensor.Variable
				}
			}
		}
	}
	return joined, nil
}

// level returns the deepest level of some tensors. Those of the levels above it are repeated for each piece.
func (b *builder) level(where string, links ...link) *node {
	deepest := b.nodes[0]
	for _, l := range links {
		for _, s := range l.from {
			if level := s.node.gives; level.within(deepest) {
				deepest = level
			} else if !deepest.within(level) {
				b.faults.Addf(l.at, "%s mixes the pieces of %q with those of %q: gather one of them first", where, deepest.Name, level.Name)
			}
		}
	}
	return deepest
}

func (b *builder) bindLevels(n *node) {
	n.reads = b.level(fmt.Sprintf("step %q", n.Name), slices.Concat(n.links, n.tests)...)
	switch n.Flow {
	case FanOut:
		n.gives = n
	case Gather:
		n.gives = n.reads.reads
		if n.reads.id == 0 && b.wiringIsKnown() {
			b.faults.Addf(n.At, "step %q has nothing to gather: none of its inputs comes in pieces", n.Name)
		}
	default:
		n.gives = n.reads
	}
}

func (b *builder) bindCondition(n *node) {
	if n.When == "" {
		return
	}
	var types []tensor.Type
	for _, l := range n.tests {
		given, _ := b.join("", l)
		if !given.Known() {
			return
		}
		types = append(types, given)
	}
	var err error
	n.when, err = formula.Compile(n.When, types, expr.AsBool())
	if err != nil {
		b.report(n, KeyErrorf("when", "%w", err))
	}
}

func (b *builder) bindFallback(n *node) {
	if len(n.Fallback) == 0 {
		return
	}
	if n.Flow == FanOut {
		b.report(n, KeyErrorf("on_error", "a step that makes pieces has no fallback: use skip"))
		return
	}
	n.fallback = make([]tensor.Tensor, len(n.Outputs))
	for _, entry := range n.Fallback {
		port := portIndex(n.Outputs, entry.Key)
		if port < 0 {
			b.report(n, KeyErrorf("on_error", "%s", suggest.Unknown("output", entry.Key, portNames(n.Outputs))))
		} else if want := n.Outputs[port].Type; want.Known() {
			var err error
			n.fallback[port], err = tensorjson.ParseLiteral([]byte(entry.Value), want)
			if err != nil {
				b.report(n, KeyErrorf("on_error", "fallback for %q: %w", entry.Key, err))
			}
		}
	}
}

func (b *builder) bindOutputs() {
	for i, l := range b.links {
		port := &b.outputs[i]
		where := fmt.Sprintf("output %q", port.Name)
		port.Type, port.Padding = b.join(where, l)
		switch level := b.level(where, l); {
		case level.id == 0:
		case port.Hidden: // pieces may differ in shape, so they are shown as a JSON list
			port.Type = tensor.TypeOf(tensor.JSON)
			port.Padding = nil
		default:
			b.faults.Addf(l.at, "%s has a value for each piece of %q: collect them with a gather step", where, level.Name)
		}
	}
}
