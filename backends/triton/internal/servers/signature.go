package servers

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// Signature is what callers depend on in a model.
type Signature struct {
	Inputs, Outputs []Tensor
	// Batched says that each tensor's first axis is the rows.
	Batched bool
	// Stateful says that every request must be part of a sequence.
	Stateful bool
	// TextIDs says that the id of a sequence must be a string.
	TextIDs bool
	// Decoupled says that the model may send any number of responses to a request.
	Decoupled bool
	// maxIdle is how long the server keeps a sequence that is not used.
	maxIdle time.Duration
}

// Tensor is an input or an output as it travels, with the batch axis if the model has one.
type Tensor struct {
	Name     string
	Type     tensor.Type
	Optional bool
}

// Index returns the position of the named tensor in a list, or -1.
func Index(tensors []Tensor, name string) int {
	return slices.IndexFunc(tensors, func(t Tensor) bool { return t.Name == name })
}

// newSignature reads a model's tensors from its config. What concerns sequences is added by addSequenceBatching.
func newSignature(config *pb.ModelConfig) (*Signature, error) {
	sig := &Signature{
		Batched:   config.GetMaxBatchSize() > 0,
		Decoupled: config.GetModelTransactionPolicy().GetDecoupled(),
	}
	for _, declared := range config.GetInput() {
		input, err := newTensor(declared, sig.Batched)
		if err != nil {
			return nil, err
		}
		input.Optional = declared.GetOptional()
		sig.Inputs = append(sig.Inputs, input)
	}
	for _, declared := range config.GetOutput() {
		output, err := newTensor(declared, sig.Batched)
		if err != nil {
			return nil, err
		}
		sig.Outputs = append(sig.Outputs, output)
	}
	return sig, nil
}

// addSequenceBatching makes the signature stateful, unless batching is nil.
func (sig *Signature) addSequenceBatching(batching *pb.ModelSequenceBatching) {
	if batching == nil {
		return
	}
	const weekInMicroseconds = 7 * 24 * 3600e6
	idle := time.Duration(min(batching.GetMaxSequenceIdleMicroseconds(), weekInMicroseconds)) * time.Microsecond
	sig.Stateful = true
	sig.maxIdle = max(sig.maxIdle, idle)
	for _, input := range batching.GetControlInput() {
		for _, control := range input.GetControl() {
			if control.GetDataType() == pb.DataType_TYPE_STRING {
				sig.TextIDs = true
			}
		}
	}
}

// tensorConfig is an input or an output in a model's config.
type tensorConfig interface {
	GetName() string
	GetDataType() pb.DataType
	GetDims() []int64
	GetIsShapeTensor() bool
}

func newTensor(config tensorConfig, batched bool) (Tensor, error) {
	dtype, err := v2codec.ParseConfigDatatype(config.GetDataType())
	if err != nil {
		return Tensor{}, fmt.Errorf("tensor %.80q: %w", config.GetName(), err)
	}
	dims := config.GetDims()
	if batched {
		dims = append([]int64{tensor.Variable}, dims...)
	}
	tensorType, err := v2codec.TypeOf(&pb.ModelMetadataResponse_TensorMetadata{Datatype: kserve.Datatype(dtype), Shape: dims})
	if err != nil {
		return Tensor{}, fmt.Errorf("tensor %.80q: %w", config.GetName(), err)
	}
	if config.GetIsShapeTensor() { // a shape tensor has no axis for rows, whatever the model's other tensors have
		tensorType = tensor.AnyShape(dtype)
	}
	return Tensor{Name: config.GetName(), Type: tensorType}, nil
}

// difference says what keeps a model from standing in for one with the wanted signature, or returns "" if it can.
// The model may have more outputs, and more optional inputs.
func (sig *Signature) difference(want *Signature) string {
	sameSequences := sig.Stateful == want.Stateful && sig.TextIDs == want.TextIDs
	if !sameSequences || sig.Batched != want.Batched || sig.Decoupled != want.Decoupled {
		return "its batch axis, sequence batching or transaction policy is another"
	}
	for _, input := range sig.Inputs {
		at := Index(want.Inputs, input.Name)
		alwaysSent := at >= 0 && !want.Inputs[at].Optional
		if !input.Optional && !alwaysSent {
			return fmt.Sprintf("it requires input %q", input.Name)
		}
	}
	return cmp.Or(tensorDifference("input", sig.Inputs, want.Inputs), tensorDifference("output", sig.Outputs, want.Outputs))
}

func tensorDifference(role string, have, want []Tensor) string {
	for _, wanted := range want {
		at := Index(have, wanted.Name)
		if at < 0 {
			return fmt.Sprintf("it has no %s %q", role, wanted.Name)
		}
		if got := have[at].Type; !got.Covers(wanted.Type) || !wanted.Type.Covers(got) {
			return fmt.Sprintf("%s %q is %s, and not %s", role, wanted.Name, got, wanted.Type)
		}
	}
	return ""
}

// checkResponse holds a response to what the model declares and the request asks for.
// A response of a decoupled model may lack outputs.
func (sig *Signature) checkResponse(request *kserve.Request, response *kserve.Response) error {
	for _, asked := range request.Outputs {
		if !sig.Decoupled && response.Output(asked.Name).Absent() {
			return malformedf("it lacks output %.80q", asked.Name)
		}
	}
	for _, output := range response.Outputs {
		if err := sig.checkOutput(request, output.Name, output.Value); err != nil {
			return err
		}
	}
	return nil
}

func (sig *Signature) checkOutput(request *kserve.Request, name string, value tensor.Tensor) error {
	at := Index(sig.Outputs, name)
	if at < 0 {
		return malformedf("it has an output %.80q, which the model does not declare", name)
	}
	want := sig.Outputs[at].Type
	if slices.ContainsFunc(request.Outputs, func(asked kserve.Output) bool { return asked.Name == name && asked.Classes > 0 }) {
		want = tensor.AnyShape(tensor.Bytes)
	}

	// A lone element of a decoupled model may have any shape: language models often leave out the batch axis.
	if sig.Decoupled && value.Len() == 1 {
		ones := slices.Repeat([]int{1}, want.Rank())
		if want.Admits(tensor.TypeOf(value.DType(), ones...)) {
			return nil
		}
	}
	if !want.Holds(value) {
		return malformedf("output %.80q is %s, and the model declares %s", name, value, want)
	}

	if !sig.Batched || len(request.Inputs) == 0 || request.Inputs[0].Value.Rank() == 0 || value.Rank() == 0 {
		return nil
	}
	if rows := request.Inputs[0].Value.Dim(0); value.Dim(0) != rows {
		return malformedf("output %.80q has %d rows for a batch of %d", name, value.Dim(0), rows)
	}
	return nil
}

func malformedf(format string, args ...any) error {
	return kserve.Errorf(kserve.BadReply, "the server's reply is malformed: "+format, args...)
}
