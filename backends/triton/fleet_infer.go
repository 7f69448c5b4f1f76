package triton

import (
	"context"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/triton/internal/servers"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
)

func (f *fleet) Infer(ctx context.Context, request *kserve.Request) (*kserve.Response, error) {
	return f.forward(ctx, servers.Call{Request: request})
}

func (f *fleet) Stream(ctx context.Context, request *kserve.Request, emit func(*kserve.Response) error) error {
	onResponse := func(response *kserve.Response) error { return emit(markBinary(request, response)) }
	response, err := f.forward(ctx, servers.Call{Request: request, OnResponse: onResponse})
	if response != nil {
		return emit(response)
	}
	return err
}

// forward returns the one response of a model. A decoupled model's responses go to call.OnResponse, and it returns nil.
func (f *fleet) forward(ctx context.Context, call servers.Call) (*kserve.Response, error) {
	call.Policy.Unhedged = true // no config says whether an exposed model is pure
	request := call.Request
	if usesSharedMemory(request) {
		return nil, dag.Errorf(dag.Invalid, "shared memory is not offered here, so send the data in the message")
	}
	target, view, err := f.find(request.Model, request.Version)
	if err != nil {
		return nil, err
	}
	if view.Signature.Decoupled && call.OnResponse == nil {
		return nil, dag.Errorf(dag.Invalid, "model %q is decoupled, so it may send any number of responses: use a stream", request.Model)
	}
	if err := checkClassification(request, view.Signature); err != nil {
		return nil, err
	}

	response, err := inferInSequenceIfAny(ctx, target, call)
	if err != nil {
		return nil, err
	}
	view.Budget.Earn(1)
	if response == nil {
		return nil, nil
	}
	return markBinary(request, response), nil
}

func inferInSequenceIfAny(ctx context.Context, target *servers.Target, call servers.Call) (*kserve.Response, error) {
	id := call.Request.Parameters[kserve.SequenceID]
	if id == nil || id == "" || id == any(int64(0)) {
		return target.Infer(ctx, call)
	}
	sequence, err := target.LockSequence(ctx, id)
	if err != nil {
		return nil, err
	}
	defer sequence.Unlock()
	return sequence.Infer(ctx, call)
}

// checkClassification refuses to classify BYTES, for which Triton 2.51 divides by the size of an element, and dies.
func checkClassification(request *kserve.Request, model *servers.Signature) error {
	for _, asked := range request.Outputs {
		at := servers.Index(model.Outputs, asked.Name)
		if asked.Classes > 0 && at >= 0 && model.Outputs[at].Type.DType.IsText() {
			return dag.Errorf(dag.Invalid, "classification needs numbers, and output %q is BYTES", asked.Name)
		}
	}
	return nil
}

// markBinary sets Binary on each output of a response as the request asks, and returns the response.
func markBinary(request *kserve.Request, response *kserve.Response) *kserve.Response {
	allBinary := len(request.Outputs) == 0 && request.Binary
	for i := range response.Outputs {
		output := &response.Outputs[i]
		asksBinary := func(asked kserve.Output) bool { return asked.Name == output.Name && asked.Binary }
		output.Binary = allBinary || slices.ContainsFunc(request.Outputs, asksBinary)
	}
	return response
}

func usesSharedMemory(request *kserve.Request) bool {
	for _, input := range request.Inputs {
		if input.Shared != nil || namesSharedMemory(input.Parameters) {
			return true
		}
	}
	for _, output := range request.Outputs {
		if output.Shared != nil || namesSharedMemory(output.Parameters) {
			return true
		}
	}
	return namesSharedMemory(request.Parameters)
}

func namesSharedMemory(parameters kserve.Parameters) bool {
	for name := range parameters {
		if strings.HasPrefix(name, "shared_memory_") {
			return true
		}
	}
	return false
}
