package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Run answers a request within the limits and the caller's rights, and counts it in the ensemble's statistics.
// If the request has an Emit, Emit gets the whole answer in chunks, as dag.Stream gives it.
// The errors and notes that Run returns have been through Grant.Explain.
func (l Lease) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	start := time.Now()
	ensemble := l.generation.recorders[l.Plan]
	rows, err := l.checkAndRun(ctx, ensemble, req)
	if len(req.Rows) == 1 {
		err = withoutRowNumber(err)
	}
	l.record(ctx, ensemble, start, len(req.Rows), err)

	l.grant.explainRows(rows)
	return rows, l.grant.Explain(err)
}

func (l Lease) checkAndRun(ctx context.Context, ensemble *recorder, req *dag.Request) ([]dag.Row, error) {
	if err := l.checkRights(ctx, req); err != nil {
		return nil, err
	}
	if err := checkParameters(l.Plan, req.Parameters); err != nil {
		return nil, err
	}
	timeout, err := l.service.limits.timeoutFor(req.Parameters)
	if err != nil {
		return nil, err
	}
	if err := l.service.limits.Check(l.Endpoint(), req.Rows); err != nil {
		return nil, err
	}

	// The program's own requests bring their priority and cache directives along, and their rows are not counted.
	if l.caller == nil {
		return l.runPlan(ctx, req, timeout)
	}

	if err := l.endDecoding(func() int { return dag.SizeOf(req.Rows) }); err != nil {
		return nil, err
	}
	l.applyPriority(req)
	rowCount := len(req.Rows)
	if err := l.acquireRows(ensemble, rowCount, req.Caller.Priority); err != nil {
		return nil, err
	}
	defer l.releaseRows(ensemble, rowCount)

	if l.Plan.Caches() {
		req.Caller.Cache = parseCacheControl(l.caller.Header("Cache-Control"))
		defer setCacheStatus(l.caller, req.Caller.Cache)
	}
	return l.runPlan(ctx, req, timeout)
}

// runPlan is where a request leaves this package for package dag.
func (l Lease) runPlan(ctx context.Context, req *dag.Request, timeout time.Duration) (rows []dag.Row, err error) {
	limited := withTimeout(l.grant.withOwner(ctx), timeout)
	defer limited.cancel()
	work := new(memory.Tab)
	if own := l.openWork(limited, work); own != nil {
		defer own.Close()
	}
	if req.Emit != nil {
		req.ChunksOnly = l.Plan.Decoupled()
		rows, err = dag.Stream(work, l.Plan, req)
	} else {
		rows, err = l.Plan.Run(work, req)
	}
	if err := l.keepAnswers(work, rows, err); err != nil {
		return nil, explainTimeout(ctx, limited, timeout, err)
	}
	return rows, nil
}

// checkRights refuses a caller who may not use the ensemble, or who asks without the right Debug for the tensors
// between its steps.
func (l Lease) checkRights(ctx context.Context, req *dag.Request) error {
	if err := l.grant.Allows(l.Endpoint().Name); err != nil {
		return err
	}
	tracesOutputs := dag.TraceOf(ctx).StepOutput != nil
	if tracesOutputs || wantsHiddenOutput(l.Plan, req.Outputs) {
		return l.grant.Has(Debug)
	}
	return nil
}

func wantsHiddenOutput(plan *dag.Plan, wanted []bool) bool {
	for i, port := range plan.Outputs() {
		if port.Hidden && i < len(wanted) && wanted[i] {
			return true
		}
	}
	return false
}

// checkParameters refuses a parameter that neither the gateway nor a step of the plan reads.
func checkParameters(plan *dag.Plan, parameters map[string]any) error {
	for name := range parameters {
		if name == dag.TimeoutParameter || plan.AnyParameters() || slices.Contains(plan.Parameters(), name) {
			continue
		}
		known := append(slices.Clone(plan.Parameters()), dag.TimeoutParameter)
		return dag.Errorf(dag.Invalid, "%s", suggest.Unknown("parameter", name, known))
	}
	return nil
}

// withoutRowNumber unwraps a dag.RowError, unless that would change the error's code.
func withoutRowNumber(err error) error {
	rowErr, ok := errors.AsType[*dag.RowError](err)
	if ok && dag.CodeOf(err) == dag.CodeOf(rowErr.Err) {
		return rowErr.Err
	}
	return err
}

// Forward is Run for a request that has no plan, since call hands it whole to a model on another server.
// Forward takes the gateway's own parameters out of the map. Each model name gets its own series of metrics, so the
// door must not let a caller make names up. call gives the size of the reply that it has got to memory.Record.
func (l Lease) Forward(ctx context.Context, model string, parameters map[string]any, call func(context.Context) error) error {
	start := time.Now()
	to := l.service.recorderOf(model)
	err := l.forward(ctx, to, parameters, call)
	l.record(ctx, to, start, 1, err)
	return l.grant.Explain(err)
}

func (l Lease) forward(ctx context.Context, model *recorder, parameters map[string]any, call func(context.Context) error) error {
	l.grant.capLevelParameter(parameters)
	timeout, err := l.service.limits.timeoutFor(parameters)
	delete(parameters, dag.TimeoutParameter)
	if err != nil {
		return err
	}

	if err := l.acquireRows(model, 1, l.priority); err != nil {
		return err
	}
	defer l.releaseRows(model, 1)

	limited := withTimeout(l.grant.withOwner(ctx), timeout)
	defer limited.cancel()
	return explainTimeout(ctx, limited, timeout, l.callCharged(limited, &model.replies, call))
}

// record adds a finished request to the statistics, the metrics and the current span.
func (l Lease) record(ctx context.Context, to *recorder, start time.Time, rows int, err error) {
	if l.grant.Name != "" {
		trace.SpanFromContext(ctx).SetAttributes(attribute.String("tutti.caller", l.grant.Name))
	}
	to.record(ctx, l.caller, start, cmp.Or(l.Batch, rows), err)
}
