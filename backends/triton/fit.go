package triton

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// tokenAxis is the name that the batcher is given for the axes that padding lengthens.
const tokenAxis = "tokens"

// fit says how the rows of a step become those of one model, and come back.
type fit struct {
	model   *servers.Signature
	layout  *batch.Layout
	inputs  []input    // by the model's
	outputs []output   // by the model's
	ports   []dag.Port // what the model's outputs are by themselves
	tokens  int        // the step's input whose length is a row's tokens, or -1
	mask    int        // the model's input that is the mask, or -1
	fixed   int        // the tokens that the model takes, if it takes only one number of them
}

type input struct {
	port      int           // the step's, or -1 if nothing is wired
	filler    tensor.Tensor // of one that is padded to the fixed length
	zerosLike int           // the model's input whose shape it takes when absent, or -1
}

type output struct {
	port    int   // the step's, or -1
	trim    []int // the axes of a row that have an element for each token
	unnamed int   // the one variable axis of a row, which may be that of the tokens though trim does not name it; or -1
	stacked bool  // its first axis is the rows
}

// zerosLike returns the input whose shape gives that of absent token types, or -1 for any other input.
func zerosLike(model *servers.Signature, in servers.Tensor) int {
	if in.Name != "token_type_ids" || in.Optional || !in.Type.DType.IsInteger() {
		return -1
	}
	return max(servers.Index(model.Inputs, "input_ids"), servers.Index(model.Inputs, "attention_mask"))
}

// ports returns a step's for a model, before their shapes are known.
func (s *step) ports(model *servers.Signature) (inputs, outputs []dag.Port) {
	for _, in := range model.Inputs {
		dtype := in.Type.DType
		if dtype.IsInteger() {
			dtype = tensor.AnyInteger
		} else if dtype.IsFloat() {
			dtype = tensor.AnyFloat
		}
		inputs = append(inputs, dag.Port{Name: in.Name, Type: tensor.AnyShape(dtype), Optional: in.Optional || zerosLike(model, in) >= 0 || s.defaults[in.Name] != nil})
	}
	for _, out := range model.Outputs {
		outputs = append(outputs, dag.Port{Name: out.Name, Type: tensor.AnyShape(s.dtypeOf(out))})
	}
	return inputs, outputs
}

func (c *config) dtypeOf(out servers.Tensor) tensor.DType {
	if out.Type.DType.IsText() && !slices.Contains(c.Bytes, out.Name) {
		return tensor.String
	}
	return out.Type.DType
}

func portIndex(ports []dag.Port, name string) int {
	return slices.IndexFunc(ports, func(p dag.Port) bool { return p.Name == name })
}

func convertible(a, b tensor.DType) bool {
	return a == b || a.IsInteger() && b.IsInteger() || a.IsFloat() && b.IsFloat() || a.IsText() && b.IsText()
}

func declare(t servers.Tensor) batch.Tensor {
	declared := batch.Tensor{Name: t.Name, DType: t.Type.DType, AnyRank: t.Type.AnyRank, Optional: t.Optional}
	for _, size := range t.Type.Shape {
		declared.Axes = append(declared.Axes, batch.Axis{Size: size})
	}
	return declared
}

// fit binds a model to the step's inputs, and to its outputs if it has them yet.
// With padded, the one variable axis of each output has been confirmed as that of the tokens.
func (s *step) fit(model *servers.Signature, padded bool) (*fit, error) {
	if model.Stateful != s.stateful {
		return nil, errors.New("one keeps state for each sequence, and another does not")
	}
	if err := s.suits(model); err != nil {
		return nil, err
	}
	f := &fit{model: model, tokens: -1, mask: -1}
	declared, given, err := f.fitInputs(s.given, s.defaults)
	if err == nil {
		_, err = f.extras(s.defaults)
		if err != nil {
			err = dag.KeyErrorf("parameters", "%w", err)
		}
	}
	if err != nil {
		return nil, err
	}
	// Without a batch axis, a variable first axis is the one row only where an input has such an axis too.
	listed := model.Batched || !model.Decoupled && slices.ContainsFunc(declared.Inputs, func(t batch.Tensor) bool { return len(t.Axes) > 0 && t.Axes[0].Size == tensor.Variable })
	merge := s.Batch && model.Batched
	varies := slices.ContainsFunc(given, func(p dag.Port) bool { return slices.Contains(p.Type.Shape, tensor.Variable) })
	for _, t := range model.Outputs {
		out := output{port: portIndex(s.outputs, t.Name), unnamed: -1}
		whole := declare(t)
		if len(whole.Axes) > 0 && !listed {
			whole.Axes[0].Name = "own"
		}
		if at := slices.IndexFunc(s.Trim, func(e dag.Entry[[]int]) bool { return e.Key == t.Name }); at >= 0 {
			out.trim = s.Trim[at].Value
		} else if merge && !varies && (t.Type.AnyRank || slices.Contains(t.Type.Shape[1:], tensor.Variable)) {
			merge = false // its length comes from the rows' content, so the server would pad one row to another's
		} else if merge && !model.Decoupled && f.mask >= 0 && f.fixed == 0 && !t.Type.AnyRank {
			row := t.Type.Shape[1:]
			if axis := slices.Index(row, tensor.Variable); axis >= 0 && !slices.Contains(row[axis+1:], tensor.Variable) {
				out.unnamed = axis
			}
			if out.unnamed >= 0 && padded {
				out.trim = []int{out.unnamed}
			}
		}
		for _, axis := range out.trim {
			if model.Batched && axis >= 0 && axis+1 < len(whole.Axes) {
				whole.Axes[axis+1].Name = tokenAxis
			}
		}
		f.outputs = append(f.outputs, out)
		declared.Outputs = append(declared.Outputs, whole)
	}
	declared.RowsFirst = model.Batched
	f.layout, f.ports, err = declared.Bind(given, merge)
	if err != nil {
		return nil, err
	}
	return f, f.fitOutputs(s)
}

// fitInputs returns the model's inputs as the batcher sees them, and what they are given once converted and padded.
func (f *fit) fitInputs(wired []dag.Port, defaults map[string]any) (declared batch.Model, given []dag.Port, _ error) {
	var errs []error
	for i, t := range f.model.Inputs {
		in := input{port: portIndex(wired, t.Name), zerosLike: zerosLike(f.model, t)}
		whole := declare(t)
		whole.Optional = t.Optional || in.zerosLike >= 0 || defaults[t.Name] != nil
		port := dag.Port{Type: tensor.AnyShape(tensor.Any)}
		switch {
		case in.port < 0 || !wired[in.port].Type.Known():
			in.port = -1
			if !whole.Optional {
				errs = append(errs, fmt.Errorf("the model needs an input %q", t.Name))
			}
		case !convertible(wired[in.port].Type.DType, t.Type.DType):
			errs = append(errs, fmt.Errorf("the model's input %q is %s, but is wired to %s", t.Name, t.Type.DType, wired[in.port].Type))
		default:
			port = wired[in.port]
			port.Type.DType = t.Type.DType
			port.Type.Shape = slices.Clone(port.Type.Shape)
		}
		rank := port.Type.Rank()
		if f.model.Batched && !t.Type.AnyRank && !port.Type.AnyRank && rank == t.Type.Rank() {
			errs = append(errs, dag.KeyErrorf("inputs", "%q needs %s for each row, without the batch axis, but is wired to %s",
				t.Name, tensor.TypeOf(t.Type.DType, t.Type.Shape[1:]...), wired[in.port].Type))
		}
		if axis := len(whole.Axes) - rank; port.Padding != nil && rank > 0 && (axis == 0 || axis == 1) {
			if f.tokens < 0 || port.Padding.Mask {
				f.tokens = in.port
			}
			if port.Padding.Mask {
				f.mask = i
			}
			if axis == 1 {
				whole.Axes[1].Name = tokenAxis
			}
			f.fixed = max(f.fixed, whole.Axes[axis].Size)
		} else {
			port.Padding = nil
		}
		f.inputs = append(f.inputs, in)
		declared.Inputs = append(declared.Inputs, whole)
		given = append(given, port)
	}
	for i := range given {
		if port := &given[i]; f.fixed > 0 && port.Padding != nil {
			filler, err := tensor.Scalar(port.Padding.Value).Cast(port.Type.DType)
			f.inputs[i].filler = filler
			errs = append(errs, err)
			port.Type.Shape[0] = max(f.fixed, port.Type.Shape[0])
			port.Padding = nil
		}
	}
	return declared, given, errors.Join(errs...)
}

func (f *fit) fitOutputs(s *step) error {
	var errs []error
	for i := range f.outputs {
		out := &f.outputs[i]
		t := &f.ports[i].Type
		name := f.ports[i].Name
		out.stacked = t.Rank() < f.model.Outputs[i].Type.Rank()
		t.DType = s.dtypeOf(f.model.Outputs[i])
		t.Shape = slices.Clone(t.Shape)
		for _, axis := range out.trim {
			switch {
			case f.tokens < 0:
				errs = append(errs, dag.KeyErrorf("trim", "no input of the model is wired to a tokenizer, so %q has no padding", name))
			case axis < 0 || axis >= t.Rank():
				errs = append(errs, dag.KeyErrorf("trim", "a row of %q is %s, which has no axis %d: the first is 0", name, t, axis))
			default:
				t.Shape[axis] = tensor.Variable
			}
		}
		if slices.Equal(t.Shape, []int{1}) {
			t.Shape = nil
		}
		if f.model.Decoupled {
			*t = joined(*t)
		}
		if s.outputs == nil {
			out.port = i
		} else if out.port >= 0 {
			want := s.outputs[out.port].Type
			like := tensor.Type{DType: want.DType, Shape: t.Shape, AnyRank: t.AnyRank}
			single := t.Rank() == 0 && want.Admits(tensor.TypeOf(want.DType, 1))
			if want.Known() && (!convertible(want.DType, t.DType) || !single && !want.Admits(like)) {
				errs = append(errs, fmt.Errorf("output %q is %s, and not %s", name, t, want))
			}
		}
	}
	if !slices.ContainsFunc(f.outputs, func(out output) bool { return out.port >= 0 }) {
		errs = append(errs, errors.New("they have no output of the same name"))
	}
	return errors.Join(errs...)
}
