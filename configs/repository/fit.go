package repository

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// fitted is a kind's step that takes and gives a model's tensors, row by row.
type fitted struct {
	m     *Model
	kind  dag.Signature
	graph *batch.Model // of an ONNX file
	from  []int        // the model's input for each of the kind's, or -1
	takes []dag.Port   // by the kind's input, under the model's names
	to    []int        // the kind's output for each of the model's, or -1
	gives []dag.Port   // by the model's output
	step  dag.Step
}

func portNames(ports []dag.Port) (names []string) {
	for _, port := range ports {
		names = append(names, port.Name)
	}
	return names
}

// fit checks a model's kind, and matches the tensors of the two by name.
func (m *Model) fit(ctx context.Context, site *dag.Site) (_ *fitted, err error) {
	f := &fitted{m: m}
	inner := *site
	b := m.bindingOrNone()
	inner.Wired = specNames(m.inputs)
	if b.inputs != nil {
		inner.Wired = nil
		for _, entry := range b.inputs {
			inner.Wired = append(inner.Wired, entry.Key)
		}
	}
	misnamed := b.check(m)
	f.kind, err = m.kind.Check(ctx, &inner)
	if err != nil || misnamed != nil {
		return nil, errors.Join(misnamed, err)
	}
	f.kind.Hooks.AcceptsSummary = dag.Summary{}
	f.kind.Hooks.Summarize = nil // the model has ports of its own
	if f.kind.Flow == dag.FanOut || f.kind.Flow == dag.Gather {
		return nil, dag.KeyErrorf("kind", "%s works on pieces, so it cannot stand for a model by itself: put it in an ensemble, and rebind to that", b.Kind)
	}
	if header, ok := m.kind.(declarer); ok {
		graph, err := header.Declared(ctx, site)
		f.graph = &graph
		if err != nil {
			return nil, err
		}
	}
	return f, errors.Join(f.matchInputs(b), f.matchOutputs(b), f.matchFile())
}

// matchFile holds the config of an ONNX model that is not rebound to the types in its file.
func (f *fitted) matchFile() error {
	if f.m.binding != nil || f.graph == nil {
		return nil
	}
	var errs []error
	compare := func(specs []spec, tensors []batch.Tensor) {
		for _, t := range tensors {
			at := specIndex(specs, t.Name)
			if at < 0 {
				continue
			}
			said := f.m.whole(specs[at].inner)
			has := t.Type()
			if !has.AnyRank && has.Rank() == 0 && f.m.maxBatch() == 0 { // a config has no way to say that
				has.Shape = slices.Repeat([]int{1}, said.Rank())
			}
			if !said.Admits(has) || f.m.maxBatch() > 1 && !has.AnyRank && has.Shape[0] != tensor.Variable {
				errs = append(errs, dag.KeyErrorf(strconv.Quote(t.Name), "the config makes it %s, but %s has %s", said, f.m.file(), t.Type()))
			}
		}
	}
	compare(f.m.inputs, f.graph.Inputs)
	compare(f.m.outputs, f.graph.Outputs)
	return errors.Join(errs...)
}

func (f *fitted) matchInputs(b *binding) error {
	var errs []error
	names := portNames(f.kind.Inputs)
	own := specNames(f.m.inputs)
	for _, entry := range b.inputs {
		if !slices.Contains(names, entry.Key) {
			errs = append(errs, dag.KeyErrorf("inputs", "%s", suggest.Unknown("input", entry.Key, names)))
		}
	}
	for _, port := range f.kind.Inputs {
		at := slices.Index(own, lookup(b.inputs, port.Name))
		f.from = append(f.from, at)
		if at < 0 && !port.Optional {
			errs = append(errs, dag.KeyErrorf("inputs", "%s needs an input %q, and %s has %q", b.Kind, port.Name, configFile, own))
		}
	}
	for i, name := range own {
		switch {
		case slices.Contains(f.from, i):
		case f.m.binding == nil:
			errs = append(errs, fmt.Errorf("%s has no input %q: %s", f.m.file(), name, suggest.Hint(name, names)))
		default:
			f.m.unread[i] = true
		}
	}
	return errors.Join(errs...)
}

func (f *fitted) matchOutputs(b *binding) error {
	var errs []error
	names := portNames(f.kind.Outputs)
	for i, out := range f.m.outputs {
		name := lookup(b.outputs, out.name)
		at := slices.Index(names, name)
		f.to = append(f.to, at)
		switch {
		case at >= 0:
		case f.m.binding == nil:
			errs = append(errs, fmt.Errorf("%s has no output %q: %s", f.m.file(), name, suggest.Hint(name, names)))
		case name != out.name:
			errs = append(errs, dag.KeyErrorf("outputs", "%s: %s", out.name, suggest.Unknown("output", name, names)))
		case f.m.consumers[i] != "":
			errs = append(errs, dag.KeyErrorf("outputs", "ensemble %q needs %q: bind it to one of %q", f.m.consumers[i], name, names))
		}
	}
	if errs == nil && slices.Max(f.to) < 0 {
		return dag.KeyErrorf("outputs", "none of %q is bound: bind one to one of %q", specNames(f.m.outputs), names)
	}
	return errors.Join(errs...)
}

// bind takes the types of a row of the model's inputs, and those that its outputs must have.
func (f *fitted) bind(inputs []dag.Port, outputs []tensor.Type) (err error) {
	var errs []error
	given := slices.Clone(f.kind.Inputs)
	f.takes = make([]dag.Port, len(given))
	for i, port := range f.kind.Inputs {
		given[i].Type = tensor.AnyShape(tensor.Any)
		given[i].Padding = nil
		if f.from[i] < 0 {
			continue
		}
		in := inputs[f.from[i]]
		f.takes[i] = dag.Port{Name: in.Name, Type: f.suit(in.Type, port)}
		given[i].Type = f.takes[i].Type
		given[i].Padding = in.Padding
		if !port.Type.Admits(given[i].Type) {
			errs = append(errs, dag.KeyErrorf("inputs", "%q needs %s, but a row of %q is %s", port.Name, port.Type, in.Name, in.Type))
		}
	}
	bound := f.kind.Outputs
	if errs == nil && f.kind.Bind != nil {
		bound, err = f.kind.Bind(given)
	}
	if errs != nil || err != nil {
		return errors.Join(append(errs, err)...)
	}
	for i, out := range f.m.outputs {
		port := dag.Port{Name: out.name, Type: outputs[i]}
		if at := f.to[i]; at >= 0 {
			if port.Type.DType.IsText() && bound[at].Type.DType.IsText() {
				port.Type.DType = bound[at].Type.DType
			}
			port.Padding = bound[at].Padding
			if !conformable(bound[at].Type, port.Type) {
				errs = append(errs, dag.KeyErrorf("outputs", "%s says that %q is %s, but %q is %s", configFile, out.name, port.Type, bound[at].Name, bound[at].Type))
			}
		}
		f.gives = append(f.gives, port)
	}
	return errors.Join(errs...)
}

// suit returns the type in which a port is given a tensor.
func (f *fitted) suit(t tensor.Type, port dag.Port) tensor.Type {
	switch want := port.Type.DType; {
	case t.DType.IsText() && want != tensor.Bytes:
		t.DType = tensor.String
	case port.Type.Known() && convertible(t.DType, want):
		t.DType = want
	}
	scalar := port.Type.AnyRank && slices.Equal(t.Shape, []int{1}) || !port.Type.AnyRank && port.Type.Rank() == 0
	if f.graph != nil {
		scalar = slices.ContainsFunc(f.graph.Inputs, func(in batch.Tensor) bool { return in.Name == port.Name && !in.AnyRank && len(in.Axes) == 0 })
	}
	switch {
	case scalar && !slices.ContainsFunc(t.Shape, func(size int) bool { return size > 1 }):
		t.Shape = nil
	case t.Rank() == 0 && port.Type.Rank() == 1:
		t.Shape = []int{1}
	}
	return t
}

func (f *fitted) open(ctx context.Context) (_ dag.Step, err error) {
	f.step, err = f.kind.Open(ctx)
	return f, err
}

func (f *fitted) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	inner := *req
	out := dag.NewRows(len(req.Rows), len(f.to))
	inner.Rows = dag.NewRows(len(req.Rows), len(f.from))
	inner.Outputs = make([]bool, len(f.kind.Outputs))
	for i, at := range f.to {
		if at >= 0 && req.Outputs[i] {
			inner.Outputs[at] = true
		}
	}
	origins := make([]int, 0, len(out))
	for i, row := range req.Rows {
		out[i].Err = f.take(row.Values, inner.Rows[len(origins)].Values)
		if out[i].Err == nil {
			origins = append(origins, i)
		}
	}
	inner.Rows = inner.Rows[:len(origins)]
	if len(origins) == 0 {
		return out, nil
	}
	if req.Emit != nil {
		inner.Emit = func(row int, values []tensor.Tensor) error {
			piece := make([]tensor.Tensor, len(f.to))
			if err := f.give(values, piece, req.Outputs); err != nil {
				return err
			}
			return req.Emit(origins[row], piece)
		}
	}
	rows, err := f.step.Run(ctx, &inner)
	if failed, ok := errors.AsType[*dag.RowError](err); ok {
		return nil, &dag.RowError{Row: origins[failed.Row], Err: failed.Err}
	} else if err != nil {
		return nil, err
	}
	for i, row := range rows {
		answer := &out[origins[i]]
		answer.Notes = row.Notes
		answer.Err = row.Err
		if row.Err == nil {
			answer.Err = f.give(row.Values, answer.Values, req.Outputs)
		}
	}
	return out, nil
}

func (f *fitted) take(values, into []tensor.Tensor) (err error) {
	for i, at := range f.from {
		if at < 0 {
			continue
		}
		into[i], err = conform(values[at], f.takes[i].Type, nil)
		switch port := &f.kind.Inputs[i]; {
		case err != nil:
			return dag.Errorf(dag.Invalid, "input %q: %w", f.takes[i].Name, err)
		case !port.Type.Holds(into[i]) && (!port.Optional || !into[i].Absent()):
			return dag.Errorf(dag.Invalid, "input %q: expected %s, but got %s", f.takes[i].Name, port.Type, into[i])
		}
	}
	return nil
}

func (f *fitted) give(values, into []tensor.Tensor, wanted []bool) (err error) {
	for i, at := range f.to {
		if at < 0 || !wanted[i] {
			continue
		}
		into[i], err = conform(values[at], f.gives[i].Type, f.gives[i].Padding)
		if err != nil {
			return fmt.Errorf("output %q: %w", f.gives[i].Name, err)
		}
	}
	return nil
}

func (f *fitted) Close() error { return closeStep(f.step) }

// Version implements dag.Versioned.
func (f *fitted) Version() (string, bool) { return versionOf(f.step) }
