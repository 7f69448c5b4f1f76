package kserve

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	wire "github.com/tutti-gateway/tutti/kserve"
)

// replyFactor times the limit on a request's body is the limit on its outputs.
const replyFactor = 8

// admit finds a model that can take a request.
func admit(lease gateway.Lease, name, version string) (model, error) {
	m, err := find(lease.Config, name, version)
	if err == nil && m.plan != nil {
		err = m.plan.Pending()
	}
	return m, err
}

func (c core) infer(ctx context.Context, lease gateway.Lease, m model, request *wire.Request) (*wire.Response, error) {
	if m.plan == nil {
		return c.forward(ctx, m, request)
	}
	limits := c.service.Limits()
	var req dag.Request
	var err error
	if req.Rows, err = splitRows(m.plan, request.Inputs, limits.Rows); err != nil {
		return nil, err
	}
	if len(request.Outputs) > 0 {
		names := make([]string, len(request.Outputs))
		for i, out := range request.Outputs {
			names[i] = out.Name
		}
		if req.Outputs, err = m.plan.Want(names); err != nil {
			return nil, err
		}
	}
	if req.Parameters, err = parametersFor(m.plan, request.Parameters); err != nil {
		return nil, err
	}
	req.Sequence = sequenceOf(request.Parameters)
	lease.Plan = m.plan
	rows, err := lease.Run(ctx, &req)
	if err != nil {
		return nil, err
	}
	return respond(m.plan, request, rows, replyFactor*limits.BodyBytes)
}

// forward has the fleet answer. Its server reads the parameters, so only timeout_ms is tutti's.
func (c core) forward(ctx context.Context, m model, request *wire.Request) (*wire.Response, error) {
	timeout := c.service.Limits().Timeout
	if given, ok := request.Parameters[gateway.TimeoutParameter]; ok {
		millis, _ := number(given)
		if !(millis > 0) {
			return nil, invalidf("parameter %s must be a number above 0", gateway.TimeoutParameter)
		}
		timeout = time.Duration(min(millis*float64(time.Millisecond), float64(timeout)))
	}
	delete(request.Parameters, gateway.TimeoutParameter)
	delete(request.Parameters, wire.EmptyFinalResponse)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := m.fleet.Infer(limited, request)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return nil, dag.Errorf(dag.Timeout, "the request passed its timeout of %s: %w", timeout, err)
	}
	return response, err
}

// sequenceOf reads parameters whose types the decoder has checked. As in Triton, an id of 0 or "" is none.
func sequenceOf(p wire.Parameters) dag.Sequence {
	id := p[wire.SequenceID]
	if id == nil || id == "" || id == int64(0) {
		return dag.Sequence{}
	}
	return dag.Sequence{ID: fmt.Sprint(id), Start: p[wire.SequenceStart] == true, End: p[wire.SequenceEnd] == true}
}

// reserved are the parameters that clients send to any model. A plan is given one only if a step reads it, and the
// id of a sequence only in Request.Sequence, which keeps all its 64 bits.
var reserved = []string{wire.SequenceID, wire.SequenceStart, wire.SequenceEnd, wire.Priority, wire.QueueTimeout, wire.EmptyFinalResponse}

// parametersFor returns a request's parameters as a plan takes them, with Triton's timeout as a deadline.
func parametersFor(plan *dag.Plan, given wire.Parameters) (map[string]any, error) {
	if len(given) == 0 {
		return nil, nil
	}
	parameters := maps.Clone(given)
	for name, value := range given {
		if name == wire.SequenceID || slices.Contains(reserved, name) && !slices.Contains(plan.Parameters(), name) {
			delete(parameters, name)
		} else if f, ok := number(value); ok {
			if _, isFloat := value.(float64); !isFloat && math.Abs(f) >= 1<<53 || !(math.Abs(f) <= math.MaxFloat64) {
				return nil, invalidf("parameter %.80q must be finite and, if it is an integer, within ±2^53", name)
			}
			parameters[name] = f
		}
	}
	if micros, _ := number(given[wire.QueueTimeout]); micros > 0 {
		own, set := parameters[gateway.TimeoutParameter]
		if millis, ok := own.(float64); !set || ok && millis > micros/1000 {
			parameters[gateway.TimeoutParameter] = micros / 1000
		}
	}
	return parameters, nil
}

func number(value any) (float64, bool) {
	switch v := value.(type) {
	case int64:
		return float64(v), true
	case uint64:
		return float64(v), true
	}
	f, ok := value.(float64)
	return f, ok
}
