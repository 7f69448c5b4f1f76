package dag

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/internal/instrument"
)

// Run calls the node's step under its span and its timeout. The cache and the batcher lie within.
func (n *node) Run(ctx context.Context, req *Request) ([]Row, error) {
	var span trace.Span
	if instrument.Recording(ctx) {
		ctx, span = instrument.Start(ctx, "step "+n.Name, trace.WithAttributes(n.label.attributes...),
			trace.WithAttributes(attribute.String("tutti.kind", n.Kind), attribute.Int("tutti.rows", len(req.Rows))))
		defer span.End()
	}
	start := time.Now()
	rows, err := n.runInTime(ctx, req)
	took := time.Since(start)
	n.noteEffects(ctx, rows, err)
	if err == nil && len(rows) != len(req.Rows) {
		rows, err = nil, fmt.Errorf("it returned %d rows for %d", len(rows), len(req.Rows))
	}
	if err == nil {
		n.markLost(req, rows)
		err = n.castLooseOutputs(req, rows)
	}
	fault := err
	if at := slices.IndexFunc(rows, func(row Row) bool { return row.Err != nil }); at >= 0 && err == nil {
		fault = rows[at].Err
	}
	n.label.called(ctx, len(req.Rows), took, fault)
	if fault != nil && span != nil {
		instrument.Fail(span, CodeOf(fault).String())
	}
	observers := TraceOf(ctx)
	if observers.StepDone != nil {
		observers.StepDone(n.Name, took)
	}
	if observers.StepOutput != nil && err == nil {
		observers.StepOutput(n.Name, n.Outputs, withoutWitnesses(rows))
	}
	return rows, err
}

func (n *node) runInTime(ctx context.Context, req *Request) (rows []Row, err error) {
	defer Recover(&err)
	if n.Timeout == 0 {
		return n.step.Run(ctx, req)
	}
	timeout := time.Duration(min(float64(n.Timeout)*float64(max(1, req.Caller.TimeoutScale)), 1<<62))
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	rows, err = n.step.Run(limited, req)
	if limited.Err() != nil && ctx.Err() == nil {
		return nil, Errorf(Timeout, "it passed its timeout of %s", timeout)
	}
	return rows, err
}

func (n *node) blame(err error) error { return &stepError{n.Name, err} }
