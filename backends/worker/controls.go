package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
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
	slots   int // the sequences of one instance
	idle    time.Duration
	batched bool
	flags   []flagInput
	idName  string // of the input that takes the sequence's id
	idType  tensor.DType
	states  []state
}

type flagInput struct {
	name   string
	flag   int           // 0 for one that is always set
	values tensor.Tensor // for unset and set
}

// state is an output that comes back as an input of the next request.
type state struct {
	input, output string
	initial       tensor.Tensor
}

// newControls returns nil for a model that has no sequences.
func newControls(m *Model) (*controls, error) {
	config := m.Config.GetSequenceBatching()
	if config == nil {
		return nil, nil
	}
	c := &controls{
		slots: max(1, int(cmp.Or(config.GetOldest().GetMaxCandidateSequences(), m.Config.GetMaxBatchSize()))),
		idle:  cmp.Or(wire.Micros(config.GetMaxSequenceIdleMicroseconds()).Duration(), time.Second), batched: m.Config.GetMaxBatchSize() > 0,
	}
	var errs []error
	for _, input := range config.GetControlInput() {
		for _, control := range input.GetControl() {
			errs = append(errs, c.add(input.GetName(), control))
		}
	}
	for _, declared := range config.GetState() {
		initial, err := c.initial(m.Dir, declared)
		if err != nil {
			errs = append(errs, fmt.Errorf("state %q: %w", declared.GetInputName(), err))
		}
		c.states = append(c.states, state{declared.GetInputName(), declared.GetOutputName(), initial})
	}
	if config.GetIterativeSequence() {
		errs = append(errs, errors.New("iterative_sequence is not supported: loop in a decoupled model instead"))
	}
	usesSlots := slices.ContainsFunc(c.flags, func(f flagInput) bool { return f.flag == 0 })
	if usesSlots && config.GetOldest() == nil && c.slots > 1 && c.idName == "" && len(c.states) == 0 {
		errs = append(errs, errors.New("the model may tell sequences apart by their place in a batch, and tutti gives it one request at a time: "+
			"set max_batch_size to 1, or add CONTROL_SEQUENCE_CORRID if it goes by their ids"))
	}
	return c, errors.Join(errs...)
}

func (c *controls) add(name string, control *pb.ModelSequenceBatching_Control) (err error) {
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

func (c *controls) initial(dir string, declared *pb.ModelSequenceBatching_State) (tensor.Tensor, error) {
	dtype, err := v2codec.ParseConfigDatatype(declared.GetDataType())
	if err != nil {
		return tensor.Tensor{}, err
	}
	dims := declared.GetDims()
	name := ""
	if given := declared.GetInitialState(); len(given) > 0 {
		dims = given[0].GetDims()
		name = given[0].GetDataFile()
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
	if name == "" {
		return tensor.Zeros(dtype, shape...), nil
	}
	file, err := os.OpenInRoot(filepath.Join(dir, "initial_state"), name)
	if err != nil {
		return tensor.Tensor{}, err
	}
	raw, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return tensor.Tensor{}, err
	}
	return v2codec.ParseRaw(tensor.TypeOf(dtype, shape...), raw)
}

// describe adds a request's sequence to its meta. A model with no controls, a nil c, is told of one all the same.
func (c *controls) describe(ctx context.Context, req *dag.Request, meta *wire.Meta) error {
	sequence := req.Caller.Sequence
	if sequence.ID == "" { // the plain door gives it as parameters
		sequence.Start = req.Parameters[kserve.SequenceStart] == true
		sequence.End = req.Parameters[kserve.SequenceEnd] == true
		switch id := req.Parameters[kserve.SequenceID].(type) {
		case string:
			sequence.ID = id
		case float64:
			if id >= 1 && id <= tensorjson.MaxExact && id == math.Trunc(id) {
				sequence.ID = strconv.FormatInt(int64(id), 10)
			}
		}
	}
	if sequence.ID == "" && c != nil {
		return dag.Errorf(dag.Invalid, "the model keeps state for each sequence, so it needs the parameter %s: a string, or a whole number above 0", kserve.SequenceID)
	} else if sequence.ID == "" {
		return nil
	}
	if err := c.identify(ctx, sequence.ID, meta); err != nil {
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

// identify sets the correlation id that the model sees for an owner's sequence.
func (c *controls) identify(ctx context.Context, id string, meta *wire.Meta) error {
	number, err := strconv.ParseUint(id, 10, 64)
	meta.TextSequence = err != nil || strconv.FormatUint(number, 10) != id
	dtype := tensor.Uint64
	switch {
	case c == nil || c.idName == "":
	case c.idType.IsText():
		meta.TextSequence = true
	default:
		dtype = c.idType
		if _, err := tensor.Scalar(number).Cast(dtype); err != nil || meta.TextSequence {
			return dag.Errorf(dag.Invalid, "the parameter %s must be a number that fits %s", kserve.SequenceID, dtype)
		}
	}
	meta.Sequence = ownedID(ctx, id, meta.TextSequence, dtype)
	meta.GivenSequence = id
	return nil
}

// inputs returns the control and state tensors of a sequence's next request.
func (c *controls) inputs(s *sequence, meta *wire.Meta) (tensors []wire.Tensor, err error) {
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
			number, _ := strconv.ParseUint(meta.Sequence, 10, 64) // identify has checked it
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

// keep notes an output, if it is a state.
func (c *controls) keep(s *sequence, t wire.Tensor) {
	if i := slices.IndexFunc(c.states, func(state state) bool { return state.output == t.Name }); i >= 0 {
		s.values[i] = t.Value
	}
}
