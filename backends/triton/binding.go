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

// The names that the batcher is given for axes, which Triton's configs do not name.
const (
	// tokenAxis names the axes that padding lengthens.
	tokenAxis = "tokens"
	// ownAxis names a first axis that belongs to the row, and does not count rows.
	ownAxis = "own"
)

// binding says how the rows of a step become those of one model, and how its answers come back. convert.go applies it.
type binding struct {
	model    *servers.Signature
	layout   *batch.Layout
	inputs   []boundInput   // in the model's order
	outputs  []boundOutput  // in the model's order
	ports    []dag.Port     // the ports that the step would have for the model's outputs, if this were its only model
	defaults callParameters // for a request that adds no parameters to the step's

	tokenPort   int // the step's input whose length is a row's tokens, or -1
	maskInput   int // the model's input that is the attention mask, or -1
	fixedTokens int // the number of tokens that the model takes, or 0 if it takes any
}

type boundInput struct {
	port      int           // the step's input, or -1 if nothing is wired
	padValue  tensor.Tensor // absent unless the input is padded to fixedTokens
	zerosLike int           // the model's input whose shape gives this one's zeros when it is absent, or -1
}

type boundOutput struct {
	port int   // the step's output, or -1
	trim []int // the axes of a row that have an element for each token
	// candidateAxis is the one variable axis of a row, which may have an element for each token though the key trim
	// does not name it, or -1. See tokenAxes.
	candidateAxis int
	hasRowAxis    bool // the first axis counts the rows
}

func (o boundOutput) hasCandidateAxis() bool { return o.candidateAxis >= 0 }

// binder is the state of newBinding.
type binder struct {
	*binding
	step     *step
	declared batch.Model // the model as the batcher sees it
	given    []dag.Port  // what each of the model's inputs is given, once converted and padded
	errs     []error
}

// newBinding binds a model to the step's inputs, and to the step's outputs if it has them yet.
// axesConfirmed says that each output's candidate axis is known to have an element for each token.
func newBinding(s *step, model *servers.Signature, axesConfirmed bool) (_ *binding, err error) {
	if model.Stateful != s.stateful {
		return nil, errors.New("one keeps state for each sequence, and another does not")
	}
	if err := s.checkKeys(model); err != nil {
		return nil, err
	}
	b := &binder{
		binding:  &binding{model: model, tokenPort: -1, maskInput: -1},
		step:     s,
		declared: batch.Model{RowsFirst: model.Batched},
	}

	for i := range model.Inputs {
		b.addInput(i)
	}
	b.padToFixedLength()
	if err := errors.Join(b.errs...); err != nil {
		return nil, err
	}
	b.defaults, err = b.convertParameters(s.defaults)
	if err != nil {
		return nil, dag.KeyErrorf("parameters", "%w", err)
	}

	canBatch := b.addOutputs(axesConfirmed)
	b.layout, b.ports, err = b.declared.Bind(b.given, canBatch)
	if err != nil {
		return nil, err
	}
	for i := range b.outputs {
		b.finishOutputType(i)
		b.connectOutput(i)
	}
	if !slices.ContainsFunc(b.outputs, func(output boundOutput) bool { return output.port >= 0 }) {
		b.fail(errors.New("they have no output of the same name"))
	}
	return b.binding, errors.Join(b.errs...)
}

func (b *binder) fail(err error) { b.errs = append(b.errs, err) }

func toBatchTensor(t servers.Tensor) batch.Tensor {
	declared := batch.Tensor{Name: t.Name, DType: t.Type.DType, AnyRank: t.Type.AnyRank, Optional: t.Optional}
	for _, size := range t.Type.Shape {
		declared.Axes = append(declared.Axes, batch.Axis{Size: size})
	}
	return declared
}

// addInput binds one input of the model.
func (b *binder) addInput(index int) {
	input := b.model.Inputs[index]
	declared := toBatchTensor(input)
	declared.Optional = b.step.mayOmit(b.model, input)
	port, given := b.findWired(input, declared.Optional)

	// A padded input has the tokens on its first axis, which is the model's second if the model has an axis for rows.
	rank := given.Type.Rank()
	axis := len(declared.Axes) - rank
	hasTokenAxis := rank > 0 && (axis == 0 || axis == 1)
	if !hasTokenAxis {
		given.Padding = nil
	}
	if given.Padding != nil {
		if b.tokenPort < 0 || given.Padding.Mask {
			b.tokenPort = port
		}
		if given.Padding.Mask {
			b.maskInput = index
		}
		if axis == 1 {
			declared.Axes[1].Name = tokenAxis
		}
		b.fixedTokens = max(b.fixedTokens, declared.Axes[axis].Size)
	}

	b.inputs = append(b.inputs, boundInput{port: port, zerosLike: zerosLike(b.model, input)})
	b.declared.Inputs = append(b.declared.Inputs, declared)
	b.given = append(b.given, given)
}

// findWired returns the step's port for an input of the model, or -1, and what the port gives once it is cast.
func (b *binder) findWired(input servers.Tensor, optional bool) (port int, given dag.Port) {
	nothing := dag.Port{Type: tensor.AnyShape(tensor.Any)}
	port = portIndex(b.step.wired, input.Name)
	if port < 0 || !b.step.wired[port].Type.Known() {
		if !optional {
			b.fail(fmt.Errorf("the model needs an input %q", input.Name))
		}
		return -1, nothing
	}

	wired := b.step.wired[port]
	want := input.Type
	if !convertible(wired.Type.DType, want.DType) {
		b.fail(fmt.Errorf("the model's input %q is %s, but is wired to %s", input.Name, want.DType, wired.Type))
		return port, nothing
	}
	if b.model.Batched && !want.AnyRank && !wired.Type.AnyRank && wired.Type.Rank() == want.Rank() {
		b.fail(dag.KeyErrorf("inputs", "%q needs %s for each row, without the batch axis, but is wired to %s",
			input.Name, tensor.TypeOf(want.DType, want.Shape[1:]...), wired.Type))
	}
	given = wired
	given.Type.DType = want.DType
	given.Type.Shape = slices.Clone(wired.Type.Shape)
	return port, given
}

// padToFixedLength has toModel, and not the batcher, pad the inputs of a model that takes only one number of tokens.
func (b *binder) padToFixedLength() {
	for i := range b.given {
		given := &b.given[i]
		if b.fixedTokens == 0 || given.Padding == nil {
			continue
		}
		padValue, err := tensor.Scalar(given.Padding.Value).Cast(given.Type.DType)
		if err != nil {
			b.fail(err)
		}
		b.inputs[i].padValue = padValue
		given.Type.Shape[0] = max(b.fixedTokens, given.Type.Shape[0])
		given.Padding = nil
	}
}

// addOutputs declares the model's outputs to the batcher, and reports whether several rows may share a call.
func (b *binder) addOutputs(axesConfirmed bool) (canBatch bool) {
	canBatch = b.step.Batch && b.model.Batched
	inputsVary := slices.ContainsFunc(b.given, func(p dag.Port) bool { return slices.Contains(p.Type.Shape, tensor.Variable) })

	for _, t := range b.model.Outputs {
		output := boundOutput{port: portIndex(b.step.outputs, t.Name), candidateAxis: -1}
		trimAt := slices.IndexFunc(b.step.Trim, func(entry dag.Entry[[]int]) bool { return entry.Key == t.Name })
		switch {
		case trimAt >= 0:
			output.trim = b.step.Trim[trimAt].Value
		case canBatch && !inputsVary && rowShapeVaries(t.Type):
			canBatch = false // the output's length comes from a row's content, so the server would pad one row to another's
		case canBatch:
			output.candidateAxis = b.candidateAxis(t.Type)
		}
		if axesConfirmed && output.hasCandidateAxis() {
			output.trim = []int{output.candidateAxis}
		}
		b.outputs = append(b.outputs, output)
		b.declared.Outputs = append(b.declared.Outputs, b.declareOutput(t, output.trim))
	}
	return canBatch
}

// rowShapeVaries takes the type of a tensor that has a batch axis.
func rowShapeVaries(t tensor.Type) bool {
	return t.AnyRank || slices.Contains(t.Shape[1:], tensor.Variable)
}

// candidateAxis returns the only variable axis in a row of a batched output, if the batcher could pad along it, or -1.
func (b *binder) candidateAxis(t tensor.Type) int {
	if b.model.Decoupled || b.maskInput < 0 || b.fixedTokens != 0 || t.AnyRank {
		return -1
	}
	row := t.Shape[1:]
	axis := slices.Index(row, tensor.Variable)
	if slices.Contains(row[axis+1:], tensor.Variable) {
		return -1
	}
	return axis
}

func (b *binder) declareOutput(t servers.Tensor, trim []int) batch.Tensor {
	declared := toBatchTensor(t)
	if len(declared.Axes) > 0 && !b.firstAxisMayCountRows() {
		declared.Axes[0].Name = ownAxis
	}
	for _, axis := range trim {
		if b.model.Batched && axis >= 0 && axis+1 < len(declared.Axes) {
			declared.Axes[axis+1].Name = tokenAxis
		}
	}
	return declared
}

// firstAxisMayCountRows reports whether a variable first axis of an output is taken for the rows.
// In a model without a batch axis, it holds the one row only if some input has such an axis too.
func (b *binder) firstAxisMayCountRows() bool {
	if b.model.Batched {
		return true
	}
	return !b.model.Decoupled && slices.ContainsFunc(b.declared.Inputs, func(t batch.Tensor) bool {
		return len(t.Axes) > 0 && t.Axes[0].Size == tensor.Variable
	})
}

// finishOutputType turns the batcher's type for a row of an output into the type that the step gives.
func (b *binder) finishOutputType(index int) {
	output := &b.outputs[index]
	name := b.ports[index].Name
	t := &b.ports[index].Type
	output.hasRowAxis = t.Rank() < b.model.Outputs[index].Type.Rank()
	t.DType = b.step.outputDType(b.model.Outputs[index])
	t.Shape = slices.Clone(t.Shape)

	for _, axis := range output.trim {
		switch {
		case b.tokenPort < 0:
			b.fail(dag.KeyErrorf("trim", "no input of the model is wired to a tokenizer, so %q has no padding", name))
		case axis < 0 || axis >= t.Rank():
			b.fail(dag.KeyErrorf("trim", "a row of %q is %s, which has no axis %d: the first is 0", name, t, axis))
		default:
			t.Shape[axis] = tensor.Variable
		}
	}
	if slices.Equal(t.Shape, []int{1}) { // Triton's spelling of a scalar
		t.Shape = nil
	}
	if b.model.Decoupled {
		*t = joinedType(*t)
	}
}

// connectOutput checks an output against the step's port. If the step has no ports yet, they will be this model's.
func (b *binder) connectOutput(index int) {
	output := &b.outputs[index]
	if b.step.outputs == nil {
		output.port = index
		return
	}
	if output.port < 0 {
		return
	}
	got := b.ports[index].Type
	want := b.step.outputs[output.port].Type
	if want.Known() && !canConform(got, want) {
		b.fail(fmt.Errorf("output %q is %s, and not %s", b.ports[index].Name, got, want))
	}
}

// canConform reports whether conform can turn values of one type into another.
func canConform(got, want tensor.Type) bool {
	if !convertible(want.DType, got.DType) {
		return false
	}
	scalarAsList := got.Rank() == 0 && want.Admits(tensor.TypeOf(want.DType, 1))
	return scalarAsList || want.Admits(tensor.Type{DType: want.DType, Shape: got.Shape, AnyRank: got.AnyRank})
}
