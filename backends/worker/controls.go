package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// The flags of a request.
const (
	sequenceStart = 1
	sequenceEnd   = 2
)

// maxStateElements bounds a state's first value, which is made when the model is checked.
const maxStateElements = 1 << 28

// controls are what sequence_batching adds to the requests of a model.
type controls struct {
	slots   int           // how many sequences one instance holds at once
	idle    time.Duration // how long a sequence lasts with no request
	batched bool          // the tensors have a batch axis
	flags   []flagInput
	idName  string // the input that takes the sequence's id, or ""
	idType  tensor.DType
	states  []state
}

// flagInput is a control input that tells the model whether a request starts or ends its sequence, or is ready.
type flagInput struct {
	name   string
	flag   int           // sequenceStart, sequenceEnd, or 0 for the ready input, which is always set
	values tensor.Tensor // two elements: for unset and for set
}

// state is an output that comes back as an input of the next request.
type state struct {
	input, output string
	initial       tensor.Tensor
}

// newControls reads a model's sequence_batching. It returns nil for a model that has no sequences.
func newControls(m *Model) (*controls, error) {
	config := m.Config.GetSequenceBatching()
	if config == nil {
		return nil, nil
	}
	c := &controls{
		slots:   max(1, int(cmp.Or(config.GetOldest().GetMaxCandidateSequences(), m.Config.GetMaxBatchSize()))),
		idle:    cmp.Or(wire.Micros(config.GetMaxSequenceIdleMicroseconds()).Duration(), time.Second),
		batched: m.Config.GetMaxBatchSize() > 0,
	}
	var errs []error
	for _, input := range config.GetControlInput() {
		for _, control := range input.GetControl() {
			errs = append(errs, c.addControl(input.GetName(), control))
		}
	}
	for _, declared := range config.GetState() {
		initial, err := c.initialState(m.Dir, declared)
		if err != nil {
			errs = append(errs, fmt.Errorf("state %q: %w", declared.GetInputName(), err))
		}
		c.states = append(c.states, state{input: declared.GetInputName(), output: declared.GetOutputName(), initial: initial})
	}
	if config.GetIterativeSequence() {
		errs = append(errs, errors.New("iterative_sequence is not supported: loop in a decoupled model instead"))
	}

	hasReadyInput := slices.ContainsFunc(c.flags, func(f flagInput) bool { return f.flag == 0 })
	usesSlots := hasReadyInput && config.GetOldest() == nil && c.slots > 1
	if usesSlots && c.idName == "" && len(c.states) == 0 {
		errs = append(errs, errors.New("the model may tell sequences apart by their place in a batch, "+
			"and tutti gives it one request at a time: "+
			"set max_batch_size to 1, or add CONTROL_SEQUENCE_CORRID if it goes by their ids"))
	}
	return c, errors.Join(errs...)
}

func (c *controls) addControl(name string, control *pb.ModelSequenceBatching_Control) (err error) {
	input := flagInput{name: name}
	switch control.GetKind() {
	case pb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_CORRID:
		c.idName = name
		c.idType, err = v2codec.ParseConfigDatatype(control.GetDataType())
		return err
	case pb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_START:
		input.flag = sequenceStart
	case pb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_END:
		input.flag = sequenceEnd
	}
	for _, values := range []tensor.Tensor{
		tensor.Vector(control.GetInt32FalseTrue()), tensor.Vector(control.GetFp32FalseTrue()), tensor.Vector(control.GetBoolFalseTrue()),
	} {
		input.values = values
		if values.Len() == 2 {
			c.flags = append(c.flags, input)
			return nil
		}
	}
	return fmt.Errorf("control %q needs two values in int32_false_true, fp32_false_true or bool_false_true", name)
}

// initialState returns a state's value at the start of a sequence: zeros, or the content of its data_file.
func (c *controls) initialState(dir string, declared *pb.ModelSequenceBatching_State) (tensor.Tensor, error) {
	dtype, err := v2codec.ParseConfigDatatype(declared.GetDataType())
	if err != nil {
		return tensor.Tensor{}, err
	}
	dims := declared.GetDims()
	dataFile := ""
	if given := declared.GetInitialState(); len(given) > 0 {
		dims = given[0].GetDims()
		dataFile = given[0].GetDataFile()
	}
	var shape []int
	if c.batched {
		shape = []int{1}
	}
	for _, size := range dims {
		shape = append(shape, int(max(size, -size))) // a variable axis starts with one element
	}
	if count, err := tensor.Count(shape); err != nil || count > maxStateElements {
		return tensor.Tensor{}, fmt.Errorf("dims %v pass the limit of %d elements", dims, maxStateElements)
	}

	if dataFile == "" {
		return tensor.Zeros(dtype, shape...), nil
	}
	file, err := os.OpenInRoot(filepath.Join(dir, "initial_state"), dataFile)
	if err != nil {
		return tensor.Tensor{}, err
	}
	raw, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return tensor.Tensor{}, err
	}
	return v2codec.ParseRaw(tensor.TypeOf(dtype, shape...), raw)
}

// sequenceOf returns a request's sequence, whose ID is empty if it has none.
func sequenceOf(req *dag.Request) dag.Sequence {
	if req.Caller.Sequence.ID != "" {
		return req.Caller.Sequence
	}
	// The REST door gives the sequence as parameters.
	sequence := dag.Sequence{
		Start: req.Parameters[kserve.SequenceStart] == true,
		End:   req.Parameters[kserve.SequenceEnd] == true,
	}
	sequence.ID = v2codec.SequenceID(req.Parameters)
	return sequence
}

// addSequence adds a request's sequence to its meta. It may be called on nil, since a model with no sequence_batching is
// told of a sequence all the same.
func (c *controls) addSequence(ctx context.Context, req *dag.Request, meta *wire.Meta) error {
	sequence := sequenceOf(req)
	if sequence.ID == "" {
		if c == nil {
			return nil
		}
		return dag.Errorf(dag.Invalid,
			"the model keeps state for each sequence, so it needs the parameter %s: a string, or a whole number above 0", kserve.SequenceID)
	}

	if err := c.setCorrelationID(ctx, sequence.ID, meta); err != nil {
		return err
	}
	if sequence.Start {
		meta.Flags |= sequenceStart
	}
	if sequence.End {
		meta.Flags |= sequenceEnd
	}
	if c != nil {
		for _, s := range c.states {
			meta.Outputs = append(meta.Outputs, s.output)
		}
	}
	return nil
}

// setCorrelationID sets the correlation id that the model sees for an owner's sequence.
func (c *controls) setCorrelationID(ctx context.Context, id string, meta *wire.Meta) error {
	number, err := strconv.ParseUint(id, 10, 64)
	meta.TextSequence = err != nil || strconv.FormatUint(number, 10) != id
	dtype := tensor.Uint64
	hasIDInput := c != nil && c.idName != ""
	if hasIDInput && c.idType.IsText() {
		meta.TextSequence = true
	} else if hasIDInput {
		dtype = c.idType
		if _, err := tensor.Scalar(number).Cast(dtype); err != nil || meta.TextSequence {
			return dag.Errorf(dag.Invalid, "the parameter %s must be a number that fits %s", kserve.SequenceID, dtype)
		}
	}
	meta.Sequence = ownedID(ctx, id, meta.TextSequence, dtype)
	meta.GivenSequence = id
	return nil
}

// ownedID returns what a model is told in place of a caller's sequence id, since models keep their state by that.
// A number stays a number above 0 that fits the type.
func ownedID(ctx context.Context, id string, isText bool, dtype tensor.DType) string {
	if isText || dag.Owner(ctx) == "" {
		return fmt.Sprint(dag.OwnedSequenceID(ctx, id))
	}
	number, _ := strconv.ParseUint(id, 10, 64) // an id that is no number has isText set
	owned, _ := dag.OwnedSequenceID(ctx, number).(int64)
	return strconv.FormatInt(max(1, owned>>(64-8*dtype.Size())), 10)
}

// nextInputs returns the control and state tensors of a sequence's next request.
func (c *controls) nextInputs(s *sequence, meta *wire.Meta) (tensors []wire.Tensor, err error) {
	shape := []int{1}
	if c.batched {
		shape = []int{1, 1}
	}
	for _, f := range c.flags {
		value := f.values.Index(0)
		if meta.Flags&f.flag == f.flag {
			value = f.values.Index(1)
		}
		tensors = append(tensors, wire.Tensor{Name: f.name, Rows: []tensor.Tensor{value}, Shape: shape})
	}
	if c.idName != "" {
		id := tensor.Scalar(meta.Sequence)
		if !c.idType.IsText() {
			number, _ := strconv.ParseUint(meta.Sequence, 10, 64) // setCorrelationID has checked it
			id, err = tensor.Scalar(number).Cast(c.idType)
			if err != nil {
				return nil, err
			}
		}
		tensors = append(tensors, wire.Tensor{Name: c.idName, Rows: []tensor.Tensor{id}, Shape: shape})
	}
	if meta.Flags&sequenceStart != 0 {
		s.values = nil
		for _, state := range c.states {
			s.values = append(s.values, state.initial)
		}
	}
	for i, state := range c.states {
		tensors = append(tensors, wire.Tensor{Name: state.input, Value: s.values[i]})
	}
	return tensors, nil
}

// keepState keeps an output for the sequence's next request, if it is a state.
func (c *controls) keepState(s *sequence, t wire.Tensor) {
	if i := slices.IndexFunc(c.states, func(state state) bool { return state.output == t.Name }); i >= 0 {
		s.values[i] = t.Value
	}
}
