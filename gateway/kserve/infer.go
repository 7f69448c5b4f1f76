package kserve

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// replyFactor times the limit on a request's body is the limit on its outputs.
const replyFactor = 8

// inference is one decoded request to a model that can take it.
type inference struct {
	model
	lease   gateway.Lease
	request *wire.Request
}

// answer returns the one response of a model that is not decoupled.
func (x *inference) answer(ctx context.Context) (response *wire.Response, err error) {
	if x.decoupled() {
		return nil, unsupportedf("model %q is decoupled: call it with ModelStreamInfer or generate_stream", x.name)
	}
	if x.fleet != nil {
		err = x.forward(ctx, func(ctx context.Context) (err error) {
			response, err = x.fleet.Infer(ctx, x.request)
			return err
		})
		return response, err
	}
	req, err := x.prepare()
	if err != nil {
		return nil, err
	}
	return x.whole(ctx, req)
}

func (x *inference) whole(ctx context.Context, req *dag.Request) (*wire.Response, error) {
	rows, err := x.lease.Run(ctx, req)
	if err != nil {
		return nil, err
	}
	response, absent, err := x.respond(rows)
	if err != nil {
		return nil, err
	}
	if x.stored == nil { // Triton says nothing of them
		putList(&response.Parameters, absentParameter, absent)
	}
	putList(&response.Parameters, notesParameter, notesOf(rows))
	return response, nil
}

// prepare returns the request as the model's plan takes it, and sets the lease to run that.
func (x *inference) prepare() (_ *dag.Request, err error) {
	x.lease.Plan = x.plan
	req := &dag.Request{Caller: dag.Caller{RequestID: x.request.ID, Sequence: sequenceOf(x.request.Parameters)}}
	req.Rows, err = x.rows()
	if err != nil {
		return nil, err
	}
	if len(x.request.Outputs) > 0 {
		names := make([]string, len(x.request.Outputs))
		for i, out := range x.request.Outputs {
			names[i] = out.Name
		}
		req.Outputs, err = x.plan.Want(names)
		if err != nil {
			return nil, err
		}
	}
	return req, x.setParameters(req)
}

func (x *inference) rows() (rows []dag.Row, err error) {
	if x.takesWhole() {
		rows, err = wholeRow(x.plan, x.request.Inputs, x.batches())
	} else {
		rows, err = splitRows(x.plan, x.request.Inputs, x.lease.Limits().Rows)
	}
	if err != nil || x.stored == nil {
		return rows, err
	}
	values := make([]tensor.Tensor, len(x.request.Inputs))
	for i, in := range x.request.Inputs {
		values[i] = in.Value
	}
	x.lease.Batch, err = x.stored.Batch(values)
	return rows, err
}

// batches reports whether the first axis of the tensors of a model that is not the fleet's counts rows.
func (m model) batches() bool { return m.stored == nil || m.stored.Config.GetMaxBatchSize() > 0 }

// forward makes a call of the fleet. Its server reads the parameters, so only the timeout is tutti's.
func (x *inference) forward(ctx context.Context, call func(context.Context) error) error {
	given := x.request.Parameters
	name := x.name
	if millis, ok := number(given[dag.TimeoutParameter]); ok {
		given[dag.TimeoutParameter] = millis
	}
	delete(given, wire.EmptyFinalResponse)
	switch config, err := x.config(ctx, 0); {
	case err != nil:
		// Until a server has been heard from, the fleet takes any name.
		if !slices.ContainsFunc(x.fleet.Index(), func(entry *pb.RepositoryIndexResponse_ModelIndex) bool { return entry.GetName() == name }) {
			name = ""
		}
	case config.GetMaxBatchSize() > 0 && len(x.request.Inputs) > 0 && x.request.Inputs[0].Value.Rank() > 0:
		x.lease.Batch = x.request.Inputs[0].Value.Dim(0)
	}
	return x.lease.Forward(ctx, name, given, call)
}
