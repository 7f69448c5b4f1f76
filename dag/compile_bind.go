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

// bind checks the types of a step's inputs, and learns those of its outputs. The steps that it reads are already bound.
func (b *builder) bind(n *node) {
	if n.portsUnknown {
		b.forgetOutputTypes(n)
		if n.pending != nil {
			b.bindLevels(n)
			b.bindCondition(n)
		}
		return
	}
	b.wireWindows(n)
	given, known := b.bindInputs(n)
	b.bindLevels(n)
	b.bindCondition(n)
	summaries := b.askSummaries(n, given)
	if n.Bind != nil {
		bound := known && b.callBind(n, given)
		if !bound {
			b.forgetOutputTypes(n)
		}
	}

	for i, port := range n.Outputs {
		n.Outputs[i].Summary = summaries[i]
		if port.Padding != nil {
			// The step's name also tells apart two steps that call the same ensemble.
			padding := *port.Padding
			padding.Source = n.Name + "." + padding.Source
			n.Outputs[i].Padding = &padding
		}
	}
	b.bindFallback(n)
	n.identity = digest(n.identity, n.Caching.Salt, n.Flow, given, n.Outputs)
}

// bindInputs returns a step's input ports with the types of what is wired to them, and whether all those are known.
func (b *builder) bindInputs(n *node) (given []Port, known bool) {
	given = slices.Clone(n.Inputs)
	known = true
	for i, port := range n.Inputs {
		l := &n.links[i]
		where := fmt.Sprintf("step %q: input %q", n.Name, port.Name)
		wired, padding := b.commonType(where, *l)
		if !port.Type.Admits(wired) {
			b.faults.Addf(l.at, "%s needs %s, but %s is %s", where, port.Type, l.from[0], wired)
			wired = unknownType
		}
		l.checkValues = !port.Type.Covers(wired)
		leftOut := port.Optional && len(l.from) == 0
		known = known && (wired.Known() || leftOut)

		given[i].Type = narrowed(wired, port.Type)
		given[i].Padding = padding
		if len(l.from) == 1 {
			given[i].Summary = l.from[0].output().Summary
		}
	}
	return given, known
}

// narrowed returns a wired type with the sizes that its port fixes. A step may rely on those, since a run checks each value.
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

func (b *builder) forgetOutputTypes(n *node) {
	for i := range n.Outputs {
		n.Outputs[i].Type = unknownType
	}
}

// callBind takes a step's output ports from its Bind, and reports whether that worked.
func (b *builder) callBind(n *node, given []Port) bool {
	var outputs []Port
	err := recovering(func() (err error) {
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

// commonType returns the type that holds every tensor of a link, and the padding of a link that has just one.
func (b *builder) commonType(where string, l link) (tensor.Type, *Padding) {
	if len(l.from) == 0 {
		return unknownType, nil
	}
	first := l.from[0].output()
	if len(l.from) == 1 {
		return first.Type, first.Padding
	}
	joined := tensor.Type{DType: first.Type.DType, Shape: slices.Clone(first.Type.Shape), AnyRank: first.Type.AnyRank}
	for _, source := range l.from[1:] {
		other := source.output().Type
		ranksDiffer := !joined.AnyRank && !other.AnyRank && joined.Rank() != other.Rank()
		switch {
		case !joined.Known() || !other.Known():
			return unknownType, nil
		case joined.DType != other.DType || ranksDiffer:
			b.faults.Addf(l.at, "%s joins %s, which is %s, with %s, which is %s: they must be of one type",
				where, l.from[0], first.Type, source, other)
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

// deepestLevel returns the deepest level of some tensors. Tensors of the levels above it are repeated for each piece.
func (b *builder) deepestLevel(where string, links ...link) *node {
	deepest := b.nodes[0]
	for _, l := range links {
		for _, source := range l.from {
			if level := source.node.outputLevel; level.isWithin(deepest) {
				deepest = level
			} else if !deepest.isWithin(level) {
				b.faults.Addf(l.at, "%s mixes the pieces of %q with those of %q: gather one of them first", where, deepest.Name, level.Name)
			}
		}
	}
	return deepest
}

// bindLevels finds the rows that a step runs on, and those that its outputs belong to.
func (b *builder) bindLevels(n *node) {
	n.inputLevel = b.deepestLevel(fmt.Sprintf("step %q", n.Name), n.allLinks()...)
	switch n.Flow {
	case FanOut:
		n.outputLevel = n
	case Gather:
		n.outputLevel = n.inputLevel.inputLevel
		if n.inputLevel.isInputs() && b.wiringIsKnown() {
			b.faults.Addf(n.At, "step %q has nothing to gather: none of its inputs comes in pieces", n.Name)
		}
	default:
		n.outputLevel = n.inputLevel
	}
}

// bindCondition compiles a step's when, if the types that it reads are known.
func (b *builder) bindCondition(n *node) {
	if n.When == "" {
		return
	}
	var types []tensor.Type
	for _, l := range n.whenLinks {
		given, _ := b.commonType("", l)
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

// bindFallback parses the values of a step's on_error, in the types of its outputs.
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
			continue
		}
		want := n.Outputs[port].Type
		if !want.Known() {
			continue
		}
		var err error
		n.fallback[port], err = tensorjson.ParseLiteral([]byte(entry.Value), want)
		if err != nil {
			b.report(n, KeyErrorf("on_error", "fallback for %q: %w", entry.Key, err))
		}
	}
}

// bindPlanOutputs gives the plan's outputs their types.
func (b *builder) bindPlanOutputs() {
	for i, l := range b.links {
		port := &b.outputs[i]
		where := fmt.Sprintf("output %q", port.Name)
		port.Type, port.Padding = b.commonType(where, l)
		level := b.deepestLevel(where, l)
		if level.isInputs() {
			continue
		}
		if port.Hidden { // pieces may differ in shape, so they are shown as a JSON list
			port.Type = tensor.TypeOf(tensor.JSON)
			port.Padding = nil
		} else {
			b.faults.Addf(l.at, "%s has a value for each piece of %q: collect them with a gather step", where, level.Name)
		}
	}
}
