package kserve

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/gateway"
	wire "github.com/tutti-gateway/tutti/kserve"
)

// inference is one decoded request to a model that can take it.
type inference struct {
	model
	lease   gateway.Lease
	request *wire.Request
}

// answer returns the one response of a model that is not decoupled.
func (inf *inference) answer(ctx context.Context) (*wire.Response, error) {
	if inf.decoupled() {
		return nil, unsupportedf("model %q is decoupled: call it with ModelStreamInfer or generate_stream", inf.name)
	}
	if inf.isRemote() {
		return inf.answerRemote(ctx)
	}
	req, err := inf.planRequest()
	if err != nil {
		return nil, err
	}
	return inf.answerLocal(ctx, req)
}

// planRequest returns the request as a local model's plan takes it, and sets the lease up to run that plan.
func (inf *inference) planRequest() (_ *dag.Request, err error) {
	inf.lease.Plan = inf.plan
	caller := dag.Caller{RequestID: inf.request.ID, Sequence: sequenceOf(inf.request.Parameters)}
	req := &dag.Request{Caller: caller}

	req.Rows, err = inf.inputRows()
	if err != nil {
		return nil, err
	}
	inf.lease.Batch, err = inf.profile.batchSize(inf.request.Inputs)
	if err != nil {
		return nil, err
	}

	if len(inf.request.Outputs) > 0 {
		names := make([]string, len(inf.request.Outputs))
		for i, out := range inf.request.Outputs {
			names[i] = out.Name
		}
		req.Outputs, err = inf.plan.Want(names)
		if err != nil {
			return nil, err
		}
	}
	return req, inf.setParameters(req)
}

// answerLocal runs the result of planRequest, and returns all that it gives in one response.
func (inf *inference) answerLocal(ctx context.Context, req *dag.Request) (*wire.Response, error) {
	inf.lease.ChargesReply = true
	rows, err := inf.lease.Run(ctx, req)
	if err != nil {
		return nil, err
	}
	if err := inf.lease.ChargeReply(ctx, inf.responseSize(rows)); err != nil {
		return nil, err
	}
	response, absent, err := inf.buildResponse(rows)
	if err != nil {
		return nil, err
	}
	if inf.traits.listsAbsent {
		setListParameter(&response.Parameters, absentParameter, absent)
	}
	setListParameter(&response.Parameters, notesParameter, notesOf(rows))
	return response, nil
}

func (inf *inference) answerRemote(ctx context.Context) (response *wire.Response, err error) {
	err = inf.forward(ctx, func(ctx context.Context) (err error) {
		response, err = inf.fleet.Infer(ctx, inf.request)
		if err != nil {
			return err
		}
		return memory.Record(ctx, 2*tensorBytes(response.Outputs)) // as it came, and decoded
	})
	return response, err
}

// tensorBytes returns the memory of some inputs or outputs.
func tensorBytes(tensors []wire.Tensor) (bytes int) {
	for _, t := range tensors {
		bytes += t.Value.Footprint()
	}
	return bytes
}

// forward makes a call to the fleet under the lease. The remote server reads the parameters, and tutti only the timeout.
func (inf *inference) forward(ctx context.Context, call func(context.Context) error) error {
	parameters := inf.request.Parameters
	if millis, ok := asFloat(parameters[dag.TimeoutParameter]); ok {
		parameters[dag.TimeoutParameter] = millis
	}
	delete(parameters, wire.EmptyFinalResponse)

	// Until a server has been heard from, the fleet takes any name. An unknown name must not make a series of metrics.
	countedAs := inf.name
	config, err := inf.config(ctx, 0)
	if err != nil && !inf.inFleetIndex() {
		countedAs = ""
	}
	if err == nil && config.GetMaxBatchSize() > 0 {
		inf.lease.Batch = firstAxis(inf.request.Inputs)
	}
	return inf.lease.Forward(ctx, countedAs, parameters, call)
}

// inFleetIndex reports whether a server of the fleet has listed a remote model.
func (m model) inFleetIndex() bool {
	return slices.ContainsFunc(m.fleet.Index(), func(entry *indexEntry) bool { return entry.GetName() == m.name })
}

// firstAxis returns the size of the first input's first axis, or 0 if there is none.
func firstAxis(inputs []wire.Tensor) int {
	if len(inputs) == 0 || inputs[0].Value.Rank() == 0 {
		return 0
	}
	return inputs[0].Value.Dim(0)
}
