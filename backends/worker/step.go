package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
	"github.com/tutti-gateway/tutti/kserve"
)

// step turns the rows of a request into calls, and their responses back into rows.
type step struct {
	*pool
	maxBatch int // 0 if a row is a whole tensor
}

func open(ctx context.Context, site *dag.Site, m *Model, controls *controls) (dag.Step, error) {
	p, err := openPool(ctx, m, newPolicy(m.Config, controls))
	if err != nil {
		return nil, err
	}
	p.dependencies.declare(ctx, site)
	if m.Whole {
		return &step{pool: p}, nil
	}
	return &step{pool: p, maxBatch: int(m.Config.GetMaxBatchSize())}, nil
}

// run is one request on its way through a step.
type run struct {
	*step
	ctx       context.Context
	req       *dag.Request
	meta      *wire.Meta
	out       []dag.Row
	collector *dag.Collector // nil unless the model is decoupled
}

func (s *step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	meta, err := s.describe(ctx, req)
	if err != nil {
		return nil, err
	}
	r := &run{step: s, ctx: ctx, req: req, meta: meta, out: dag.NewRows(len(req.Rows), len(s.model.Outputs))}
	if s.model.decoupled() {
		r.collector = dag.NewCollector(req)
	}
	if s.controls != nil {
		err = r.inSequence()
	} else {
		err = r.all()
	}
	if err != nil {
		return nil, err
	}
	return r.out, nil
}

// describe returns what a request has beside its tensors, which is usually nothing.
func (s *step) describe(ctx context.Context, req *dag.Request) (*wire.Meta, error) {
	traced := trace.SpanContextFromContext(ctx).IsValid()
	some := slices.Contains(req.Outputs, false)
	if !traced && !some && req.Caller.RequestID == "" && len(req.Parameters) == 0 && req.Caller.Sequence.ID == "" && s.controls == nil {
		return nil, nil
	}
	meta := &wire.Meta{ID: req.Caller.RequestID}
	if some || s.controls != nil {
		meta.Outputs = []string{}
		for port, wanted := range req.Outputs {
			if wanted {
				meta.Outputs = append(meta.Outputs, s.model.Outputs[port].Name)
			}
		}
	}
	if traced {
		headers := propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(ctx, headers)
		text, _ := json.Marshal(headers) // strings cannot fail
		meta.Trace = string(text)
	}
	parameters := maps.Clone(req.Parameters)
	for _, own := range []string{kserve.SequenceID, kserve.SequenceStart, kserve.SequenceEnd} {
		delete(parameters, own)
	}
	if len(parameters) > 0 {
		text, err := json.Marshal(parameters)
		if err != nil {
			return nil, dag.Errorf(dag.Invalid, "parameters: %w", err)
		}
		meta.Parameters = string(text)
	}
	return meta, s.controls.describe(ctx, req, meta)
}

// all runs the rows, with enough calls under way to keep every worker busy and too few to crowd out other callers.
func (r *run) all() error {
	var underWay []*call
	defer func() {
		for _, c := range underWay {
			r.leave(c)
		}
	}()
	for next := 0; next < len(r.out) || len(underWay) > 0; {
		if next < len(r.out) && len(underWay) < max(8, 2*r.size) {
			c := r.newCall(next, dag.CountStackable(r.req.Rows[next:], r.maxBatch))
			if err := r.submit(c, r.req.Caller.Admitted || next > 0); err != nil {
				return err
			}
			underWay = append(underWay, c)
			next = next + c.rows
			continue
		}
		c := underWay[0]
		underWay = underWay[1:]
		if err := r.finish(c); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) newCall(from, count int) *call {
	c := &call{
		ctx: r.ctx, label: r.req.Scope.Metrics, siblings: r.req.Scope.Siblings, caller: jobOf(r.ctx), owner: dag.Owner(r.ctx),
		arrival: waitlist.Arrival{Priority: r.req.Caller.Priority},
		from:    from, rows: count, size: count, maxWait: r.maxWait, meta: r.meta, tensors: make([]wire.Tensor, 0, len(r.model.Inputs)),
	}
	for port, first := range r.req.Rows[from].Values {
		if first.Absent() {
			continue
		}
		t := wire.Tensor{Name: r.model.Inputs[port].Name, Rows: dag.Column(r.req.Rows[from:from+count], port), Shape: first.Shape()}
		if first.Rank() == 0 && !r.takesScalar(port) {
			t.Shape = []int{1}
		}
		if r.maxBatch > 0 {
			t.Shape = slices.Insert(t.Shape, 0, count)
		}
		c.tensors = append(c.tensors, t)
		if r.model.Config.GetMaxBatchSize() > 0 {
			c.size = t.Shape[0]
		}
	}
	if policy := r.model.Config.GetDynamicBatching().GetDefaultQueuePolicy(); policy.GetAllowTimeoutOverride() && r.req.Caller.QueueTimeout > 0 {
		c.maxWait = min(c.maxWait, r.req.Caller.QueueTimeout)
	}
	return c
}

// takesScalar reports whether an input has no axis but that of the batch, which only a reshape can say.
func (s *step) takesScalar(port int) bool {
	reshape := s.model.Config.GetInput()[port].GetReshape()
	return reshape != nil && len(reshape.GetShape()) == 0
}

// finish waits for a call and fills in its rows. Its error ends the request.
func (r *run) finish(c *call) error {
	err := r.receive(c)
	r.leave(c)
	failure, isModels := err.(modelError) //nolint:errorlint // one that is wrapped came through Emit, from another model
	again := isModels && r.collector == nil && c.sequence == nil
	if again && r.req.Scope.AtMostOnce && failure.shared {
		err = errSharedFailure
	}
	// Brokers and fallbacks take this code to mean that the model has not run, and would run it again.
	if isModels && r.req.Scope.AtMostOnce && dag.CodeOf(err) == dag.Unavailable {
		err = dag.Errorf(dag.Internal, "%w", err)
	}
	if again && !r.req.Scope.AtMostOnce {
		// Bad input must cost nobody else an answer, nor reach them in the text of an exception.
		if failure.shared || c.refused {
			return r.repeat(c.from, c.rows)
		}
		if r.model.rowWise && r.req.Partial && c.rows > 1 {
			if err := r.repeat(c.from, c.rows/2); err != nil {
				return err
			}
			return r.repeat(c.from+c.rows/2, c.rows-c.rows/2)
		}
	}
	if emitted, ok := err.(emitError); ok { //nolint:errorlint // as above
		return emitted.error
	}
	switch {
	case err == nil:
	case r.ctx.Err() != nil:
		return r.ctx.Err()
	case r.req.Partial && c.sequence == nil: // the later rows of a sequence would meet the wrong state
		for i := range c.rows {
			r.out[c.from+i] = dag.Row{Err: err}
		}
	case c.rows < len(r.out):
		return &dag.RowError{Row: c.from, Err: err}
	default:
		return err
	}
	return nil
}

// errSharedFailure stands for an exception that may quote the request of another caller.
var errSharedFailure = dag.Errorf(dag.Internal,
	"the model failed on a batch of several requests, which are not run again since the step has pure: false: the log has the stack")

// repeat runs some rows again, in an execution of their own.
func (r *run) repeat(from, count int) error {
	c := r.newCall(from, count)
	c.alone = true
	if err := r.submit(c, true); err != nil {
		return err
	}
	return r.finish(c)
}

// emitError is the caller's refusal of a response.
type emitError struct{ error }

func (r *run) receive(c *call) error {
	for {
		replies, ended, err := r.next(c)
		for _, reply := range replies {
			if err := r.accept(c, reply); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
		if ended {
			break
		}
	}
	for i := 0; i < c.rows && r.collector != nil; i++ {
		r.out[c.from+i] = r.collector.Row(c.from + i)
	}
	return nil
}

func (r *run) accept(c *call, reply wire.Message) error {
	switch {
	case reply.Flags&wire.Failed != 0:
		return modelError{dag.Errorf(codeOf(reply.Meta.Code), "%s", reply.Meta.Error), reply.Meta.Shared}
	case reply.Flags&wire.Empty != 0:
		if c.caller != nil {
			c.caller.endsEmpty.Store(true)
		}
		return nil
	case len(reply.Meta.Outputs) > 0 && !slices.ContainsFunc(r.model.Outputs, func(p dag.Port) bool { return slices.Contains(reply.Meta.Outputs, p.Name) }) && r.model.rowWise:
		return fmt.Errorf("the model gave the outputs %.200q, and output_types has none of them", reply.Meta.Outputs)
	}
	rows := r.out[c.from : c.from+c.rows]
	if r.collector != nil {
		rows = dag.NewRows(c.rows, len(r.model.Outputs))
	}
	for _, t := range reply.Tensors {
		if c.sequence != nil {
			r.controls.keep(c.sequence, t)
		}
		if port := portNamed(r.model.Outputs, t.Name); port >= 0 {
			if err := deal(t.Value, r.maxBatch > 0, rows, port, r.model.Outputs[port]); err != nil {
				return fmt.Errorf("output %q: %w", t.Name, err)
			}
		}
	}
	if reply.Flags&wire.Final != 0 && r.collector != nil && c.caller == nil {
		dag.AnnounceFinalResponse(r.ctx)
	}
	for i := 0; i < c.rows && r.collector != nil; i++ {
		if err := r.collector.Add(c.from+i, rows[i].Values); err != nil {
			return emitError{err}
		}
	}
	return nil
}

func portNamed(ports []dag.Port, name string) int {
	return slices.IndexFunc(ports, func(port dag.Port) bool { return port.Name == name })
}
