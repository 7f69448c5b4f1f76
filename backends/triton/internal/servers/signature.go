package servers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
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
	// Stateful says that every request must be part of a sequence, and TextIDs that its id must be a string.
	Stateful, TextIDs bool
	Decoupled         bool
	// idle is how long the server keeps a sequence that is not used.
	idle time.Duration
}

// Tensor is an input or an output, as it travels.
type Tensor struct {
	Name     string
	Type     tensor.Type
	Optional bool
}

// Index returns the place of a tensor in a list, or -1.
func Index(tensors []Tensor, name string) int {
	return slices.IndexFunc(tensors, func(t Tensor) bool { return t.Name == name })
}

// maxMembers bounds the models of one Triton ensemble that are looked at.
const maxMembers = 256

// learnSignature fills in what follows from the holder's config, and from those that an ensemble's members have now.
func (h *holder) learnSignature(ctx context.Context) error {
	s := h.server
	config := h.config
	sig := &Signature{Batched: config.GetMaxBatchSize() > 0, Decoupled: config.GetModelTransactionPolicy().GetDecoupled()}
	for _, in := range config.GetInput() {
		t, err := sig.declare(in)
		if err != nil {
			return err
		}
		t.Optional = in.GetOptional()
		sig.Inputs = append(sig.Inputs, t)
	}
	for _, out := range config.GetOutput() {
		t, err := sig.declare(out)
		if err != nil {
			return err
		}
		sig.Outputs = append(sig.Outputs, t)
	}
	// An ensemble's own config does not say that a member keeps state.
	seen := map[string]bool{}
	configs := []*pb.ModelConfig{config}
	for i := 0; i < len(configs); i++ {
		sig.addState(configs[i].GetSequenceBatching())
		for _, step := range configs[i].GetEnsembleScheduling().GetStep() {
			name := fmt.Sprintf("%s/%d", step.GetModelName(), step.GetModelVersion())
			if seen[name] || len(seen) == maxMembers {
				continue
			}
			seen[name] = true
			version := ""
			if step.GetModelVersion() >= 0 {
				version = strconv.FormatInt(step.GetModelVersion(), 10)
			}
			member, err := s.client.ModelConfig(ctx, step.GetModelName(), version)
			if err == nil && version == "" {
				version, err = s.newestOf(ctx, step.GetModelName())
			}
			if unlessAbsent(err) != nil { // a gateway may hide the members
				return err
			}
			configs = append(configs, member)
			h.members += fmt.Sprintf(" %q/%s", step.GetModelName(), version)
		}
	}
	h.signature = sig
	h.configs = digestConfigs(configs)
	return nil
}

func (s *server) newestOf(ctx context.Context, model string) (string, error) {
	metadata, err := s.client.ModelMetadata(ctx, model, "")
	return slices.MaxFunc(append(metadata.GetVersions(), ""), CompareVersions), err
}

func (sig *Signature) addState(batching *pb.ModelSequenceBatching) {
	if batching == nil {
		return
	}
	const week = 7 * 24 * 3600e6
	sig.Stateful = true
	sig.idle = max(sig.idle, time.Duration(min(batching.GetMaxSequenceIdleMicroseconds(), week))*time.Microsecond)
	for _, input := range batching.GetControlInput() {
		for _, control := range input.GetControl() {
			sig.TextIDs = sig.TextIDs || control.GetDataType() == pb.DataType_TYPE_STRING
		}
	}
}

type declared interface {
	GetName() string
	GetDataType() pb.DataType
	GetDims() []int64
	GetIsShapeTensor() bool
}

func (sig *Signature) declare(d declared) (Tensor, error) {
	dtype, err := v2codec.ParseConfigDatatype(d.GetDataType())
	dims := d.GetDims()
	if sig.Batched {
		dims = append([]int64{tensor.Variable}, dims...)
	}
	var whole tensor.Type
	if err == nil {
		whole, err = v2codec.TypeOf(&pb.ModelMetadataResponse_TensorMetadata{Datatype: kserve.Datatype(dtype), Shape: dims})
	}
	if err != nil {
		return Tensor{}, fmt.Errorf("tensor %.80q: %w", d.GetName(), err)
	}
	if d.GetIsShapeTensor() { // it has no axis for rows, whatever the model's other tensors have
		whole = tensor.AnyShape(dtype)
	}
	return Tensor{Name: d.GetName(), Type: whole}, nil
}

// lacks says what keeps a model from standing in for one with the wanted signature, or nothing if it can.
// It may have more outputs, and more optional inputs.
func (sig *Signature) lacks(want *Signature) string {
	if sig.Batched != want.Batched || sig.Stateful != want.Stateful || sig.TextIDs != want.TextIDs || sig.Decoupled != want.Decoupled {
		return "its batch axis, sequence batching or transaction policy is another"
	}
	for _, in := range sig.Inputs {
		if at := Index(want.Inputs, in.Name); !in.Optional && (at < 0 || want.Inputs[at].Optional) {
			return fmt.Sprintf("it requires input %q", in.Name)
		}
	}
	return cmp.Or(mismatch("input", sig.Inputs, want.Inputs), mismatch("output", sig.Outputs, want.Outputs))
}

func mismatch(role string, have, want []Tensor) string {
	for _, w := range want {
		at := Index(have, w.Name)
		if at < 0 {
			return fmt.Sprintf("it has no %s %q", role, w.Name)
		}
		if t := have[at].Type; !t.Covers(w.Type) || !w.Type.Covers(t) {
			return fmt.Sprintf("%s %q is %s, and not %s", role, w.Name, t, w.Type)
		}
	}
	return ""
}

// checkReply holds a response to what the model declares and the request asks for. One of a decoupled model
// may lack outputs, and a lone element may have any shape: language models often leave out the batch axis.
func (sig *Signature) checkReply(request *kserve.Request, response *kserve.Response) error {
	bad := func(format string, args ...any) error {
		return kserve.Errorf(kserve.BadReply, "the server's reply is malformed: "+format, args...)
	}
	for _, asked := range request.Outputs {
		if !sig.Decoupled && response.Output(asked.Name).Absent() {
			return bad("it lacks output %.80q", asked.Name)
		}
	}
	for _, out := range response.Outputs {
		at := Index(sig.Outputs, out.Name)
		if at < 0 {
			return bad("it has an output %.80q, which the model does not declare", out.Name)
		}
		want := sig.Outputs[at].Type
		if slices.ContainsFunc(request.Outputs, func(o kserve.Output) bool { return o.Name == out.Name && o.Classes > 0 }) {
			want = tensor.AnyShape(tensor.Bytes)
		}
		if sig.Decoupled && out.Value.Len() == 1 && want.Admits(tensor.TypeOf(out.Value.DType(), slices.Repeat([]int{1}, want.Rank())...)) {
			continue
		}
		if !want.Holds(out.Value) {
			return bad("output %.80q is %s, and the model declares %s", out.Name, out.Value, want)
		}
		if !sig.Batched || len(request.Inputs) == 0 || request.Inputs[0].Value.Rank() == 0 || out.Value.Rank() == 0 {
			continue
		}
		if rows := request.Inputs[0].Value.Dim(0); out.Value.Dim(0) != rows {
			return bad("output %.80q has %d rows for a batch of %d", out.Name, out.Value.Dim(0), rows)
		}
	}
	return nil
}

// CompareVersions orders versions as numbers.
func CompareVersions(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }
