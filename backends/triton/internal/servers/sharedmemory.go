package servers

import (
	"context"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// minSharedBytes is the size under which a tensor is quicker in the message.
	minSharedBytes = 64 << 10
	alignment      = 64
)

// infer makes one call, and sends its large tensors through shared memory where it can.
func (s *server) infer(ctx context.Context, sig *Signature, request *kserve.Request) (*kserve.Response, error) {
	if s.regions == nil {
		return s.client.Infer(ctx, request)
	}
	layout := newRegionLayout(sig, request)
	r, ok := s.regions.acquire(ctx, layout.total)
	if !ok {
		return s.client.Infer(ctx, request)
	}

	response, err := s.inferInRegion(ctx, r, request, layout)
	if isUnknownRegion(err) {
		s.regions.release(r, false)
		s.regions.retireAll()
		return s.client.Infer(ctx, request)
	}
	// A server that has not answered may still write to the region.
	code := kserve.CodeOf(err)
	answered := code == kserve.OK || code == kserve.Invalid || code == kserve.Internal
	s.regions.release(r, answered)
	return response, err
}

// isUnknownRegion reports whether a server refused a request, without running it, for a region that it does not know.
// The server has then restarted, or another client has unregistered every region.
func isUnknownRegion(err error) bool {
	code := kserve.CodeOf(err)
	refused := code == kserve.Invalid || code == kserve.NotFound
	return refused && strings.Contains(err.Error(), "shared memory region")
}

// regionLayout has the bytes of shared memory for each input and output of a request, or 0 for a tensor that stays in
// the message. The tensors lie in that order, each aligned.
type regionLayout struct {
	inputs, outputs []int
	total           int
}

func newRegionLayout(sig *Signature, request *kserve.Request) regionLayout {
	var layout regionLayout
	reserve := func(size int) int {
		if size < minSharedBytes {
			return 0
		}
		layout.total += aligned(size)
		return size
	}
	rows := 0
	for _, input := range request.Inputs {
		layout.inputs = append(layout.inputs, reserve(kserve.RawSize(input.Value)))
		if input.Value.Rank() > 0 {
			rows = input.Value.Dim(0)
		}
	}
	for _, asked := range request.Outputs {
		layout.outputs = append(layout.outputs, reserve(sig.outputBytes(asked, rows)))
	}
	return layout
}

// outputBytes returns the size of an output for some rows, or 0 if the size is not known beforehand.
func (sig *Signature) outputBytes(asked kserve.Output, rows int) int {
	at := Index(sig.Outputs, asked.Name)
	if at < 0 || asked.Classes != 0 || sig.Outputs[at].Type.AnyRank {
		return 0
	}
	declared := sig.Outputs[at].Type
	shape := slices.Clone(declared.Shape)
	if sig.Batched {
		shape[0] = rows
	}
	count, err := tensor.Count(shape)
	if err != nil || count > maxSharedBytes {
		return 0
	}
	return count * declared.DType.Size()
}

func aligned(size int) int { return (size + alignment - 1) / alignment * alignment }

// inferInRegion makes a call whose large tensors lie in a region. The response does not refer to the region.
func (s *server) inferInRegion(ctx context.Context, r region, request *kserve.Request, layout regionLayout) (*kserve.Response, error) {
	sent := *request
	sent.Inputs = slices.Clone(request.Inputs)
	sent.Outputs = slices.Clone(request.Outputs)
	offset := 0
	for i, size := range layout.inputs {
		if size == 0 {
			continue
		}
		input := &sent.Inputs[i]
		shared, err := r.Input(input.Name, offset, input.Value)
		if err != nil {
			return nil, err
		}
		input.Value = shared.Value
		input.Shared = shared.Shared
		input.Binary = false
		offset += aligned(size)
	}
	for i, size := range layout.outputs {
		if size == 0 {
			continue
		}
		output := &sent.Outputs[i]
		output.Shared = r.Output(output.Name, offset, size).Shared
		output.Binary = false
		offset += aligned(size)
	}

	response, err := s.client.Infer(ctx, &sent)
	if err != nil {
		return nil, err
	}
	for i := range response.Outputs {
		output := &response.Outputs[i]
		output.Value, err = r.Read(*output)
		if err != nil {
			return nil, err
		}
		output.Shared = nil
	}
	return response, nil
}
