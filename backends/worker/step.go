package worker

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/dag/waitlist"
	"github.com/tutti-gateway/tutti/kserve"
)

// step turns the rows of a request into calls, and their responses back into rows.
type step struct {
	pool     *pool
	model    *Model
	controls *controls // nil if the model has no sequences
	maxBatch int       // 0 if a row is a whole tensor
	budget   *retry.Budget
}

func openStep(ctx context.Context, site *dag.Site, m *Model, controls *controls) (dag.Step, error) {
	p, err := openPool(ctx, m, newPolicy(m, controls))
	if err != nil {
		return nil, err
	}
	p.factory.dependencies.declare(ctx, site)
	s := &step{pool: p, model: m, controls: controls, budget: retry.NewBudget()}
	if !m.Whole {
		s.maxBatch = int(m.Config.GetMaxBatchSize())
	}
	return s, nil
}

// Close ends the model's processes.
func (s *step) Close() error { return s.pool.Close() }

// run is one request on its way through a step.
type run struct {
	*step
	ctx       context.Context
	req       *dag.Request
	work      int // of all its rows
	meta      *wire.Meta
	out       []dag.Row
	collector *dag.Collector // nil unless the model is decoupled
	search    *retry.Search  // nil until a call of several rows fails
}

// Run implements dag.Step.
func (s *step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	meta, err := s.requestMeta(ctx, req)
	if err != nil {
		return nil, err
	}

	r := &run{step: s, ctx: ctx, req: req, meta: meta, out: dag.NewRows(len(req.Rows), len(s.model.Outputs))}
	r.work = workOf(req.Rows)
	if s.model.decoupled() {
		r.collector = dag.NewCollector(req)
	}
	if s.controls != nil {
		err = r.runSequence()
	} else {
		err = r.runRows()
	}
	if err != nil {
		return nil, err
	}
	return r.out, nil
}

// requestMeta returns what the model is told of a request beside its tensors. That is usually nothing, and so nil.
func (s *step) requestMeta(ctx context.Context, req *dag.Request) (*wire.Meta, error) {
	traced := trace.SpanContextFromContext(ctx).IsValid()
	namesOutputs := slices.Contains(req.Outputs, false) || s.controls != nil
	fromCaller := req.Caller.RequestID != "" || len(req.Parameters) > 0 || req.Caller.Sequence.ID != ""
	if !traced && !namesOutputs && !fromCaller {
		return nil, nil
	}

	meta := &wire.Meta{ID: req.Caller.RequestID}
	if namesOutputs {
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
	return meta, s.controls.addSequence(ctx, req, meta)
}

// runRows runs the rows, with enough calls under way to keep every worker busy and too few to crowd out other callers.
func (r *run) runRows() error {
	var underWay []*call
	defer func() {
		for _, c := range underWay {
			r.pool.release(c)
		}
	}()
	maxUnderWay := max(8, 2*r.pool.size)
	for next := 0; next < len(r.out) || len(underWay) > 0; {
		if next < len(r.out) && len(underWay) < maxUnderWay {
			c := r.newCall(next, dag.CountStackable(r.req.Rows[next:], r.maxBatch))
			if err := r.pool.submit(c, r.req.Caller.Admitted || next > 0); err != nil {
				return err
			}
			underWay = append(underWay, c)
			next += c.rowCount
			continue
		}
		oldest := underWay[0]
		underWay = underWay[1:]
		if err := r.finish(oldest); err != nil {
			return err
		}
	}
	return nil
}

// newCall makes one call of some consecutive rows, which have the same shapes.
func (r *run) newCall(firstRow, rowCount int) *call {
	c := &call{
		ctx:       r.ctx,
		metrics:   r.req.Scope.Metrics,
		siblings:  r.req.Scope.Siblings,
		arrival:   waitlist.Arrival{Priority: r.req.Caller.Priority, Size: r.work},
		maxWait:   r.pool.maxWait,
		owner:     dag.Owner(r.ctx),
		origin:    subcallOf(r.ctx),
		firstRow:  firstRow,
		rowCount:  rowCount,
		batchSize: rowCount,
		meta:      r.meta,
		tensors:   make([]wire.Tensor, 0, len(r.model.Inputs)),
	}

	rows := r.req.Rows[firstRow : firstRow+rowCount]
	c.work = workOf(rows)
	for port, first := range rows[0].Values {
		if first.Absent() {
			continue
		}
		// The rows are written one after another under this shape, which spares the copy that dag.Stack would make.
		t := wire.Tensor{Name: r.model.Inputs[port].Name, Rows: dag.Column(rows, port), Shape: first.Shape()}
		if first.Rank() == 0 && !r.takesScalar(port) {
			t.Shape = []int{1}
		}
		if r.maxBatch > 0 {
			t.Shape = slices.Insert(t.Shape, 0, rowCount)
		}
		c.tensors = append(c.tensors, t)
		if r.model.Config.GetMaxBatchSize() > 0 {
			c.batchSize = t.Shape[0]
		}
	}

	// A row of a Triton repository is a whole request, with its batch axis inside.
	c.work = max(c.work, c.batchSize)
	c.arrival.Size = max(c.arrival.Size, c.work)

	queuePolicy := r.model.Config.GetDynamicBatching().GetDefaultQueuePolicy()
	if queuePolicy.GetAllowTimeoutOverride() && r.req.Caller.QueueTimeout > 0 {
		c.maxWait = min(c.maxWait, r.req.Caller.QueueTimeout)
	}
	return c
}

// takesScalar reports whether an input has no axis but that of the batch, which only a reshape can say.
func (s *step) takesScalar(port int) bool {
	reshape := s.model.Config.GetInput()[port].GetReshape()
	return reshape != nil && len(reshape.GetShape()) == 0
}
