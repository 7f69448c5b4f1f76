package dag

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/internal/instrument"
)

// Run calls the node's step under its span and its timeout. The cache and the batcher lie within.
func (n *node) Run(ctx context.Context, req *Request) ([]Row, error) {
	var span trace.Span
	if instrument.Recording(ctx) {
		ctx, span = instrument.Start(ctx, "step "+n.Name, trace.WithAttributes(n.metrics.attributes...),
			trace.WithAttributes(attribute.String("tutti.kind", n.Kind), attribute.Int("tutti.rows", len(req.Rows))))
		defer span.End()
	}

	start := time.Now()
	rows, err := n.runWithTimeout(ctx, req)
	took := time.Since(start)
	n.recordEffects(ctx, rows, err)
	if err == nil {
		rows, err = n.postProcess(req, rows)
	}

	failure := firstFailure(rows, err)
	n.metrics.recordCall(ctx, len(req.Rows), took, failure)
	if failure != nil && span != nil {
		instrument.Fail(span, CodeOf(failure).String())
	}
	observers := TraceOf(ctx)
	if observers.StepDone != nil {
		observers.StepDone(n.Name, took)
	}
	if observers.StepOutput != nil && err == nil {
		observers.StepOutput(n.Name, n.Outputs, rowsWithoutSketches(rows))
	}
	return rows, err
}

// postProcess checks the number of a step's answers, and makes them what later steps rely on.
func (n *node) postProcess(req *Request, rows []Row) ([]Row, error) {
	if len(rows) != len(req.Rows) {
		return nil, fmt.Errorf("it returned %d rows for %d", len(rows), len(req.Rows))
	}
	n.markLost(req, rows)
	return rows, n.castLooseOutputs(req, rows)
}

// firstFailure returns the error of a call or, if it has none, that of its first failed row.
func firstFailure(rows []Row, err error) error {
	for i := 0; err == nil && i < len(rows); i++ {
		err = rows[i].Err
	}
	return err
}

func (n *node) runWithTimeout(ctx context.Context, req *Request) (rows []Row, err error) {
	defer Recover(&err)
	if n.Timeout == 0 {
		return n.step.Run(ctx, req)
	}
	timeout := n.timeoutFor(req)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	rows, err = n.step.Run(limited, req)
	if limited.Err() != nil && ctx.Err() == nil {
		return nil, Errorf(Timeout, "it passed its timeout of %s", timeout)
	}
	return rows, err
}

// timeoutFor returns the step's timeout, as a request scales it.
func (n *node) timeoutFor(req *Request) time.Duration {
	scaled := float64(n.Timeout) * float64(max(1, req.Caller.TimeoutScale))
	return time.Duration(min(scaled, 1<<62)) // so that it cannot overflow
}

// wrapError adds the step's name to an error.
func (n *node) wrapError(err error) error { return &stepError{step: n.Name, err: err} }
