package gateway

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Run answers a request within the limits and the caller's rights, and counts it in the ensemble's statistics.
// If the request has an Emit, that gets the whole answer, as dag.Stream gives it.
// Its errors and notes are as Grant.Explain leaves them.
func (l Lease) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	start := time.Now()
	rows, err := l.run(ctx, req)
	l.count(ctx, l.of.tallies[l.Plan], start, len(req.Rows), err)
	l.grant.explainRows(rows)
	return rows, l.grant.Explain(err)
}

// Forward is Run for a request that call hands whole to a model of another server. It takes the gateway's own
// parameters out of the map. Each name gets its series of metrics, so a caller must not be able to make names up.
func (l Lease) Forward(ctx context.Context, model string, parameters map[string]any, call func(context.Context) error) error {
	start := time.Now()
	l.grant.capLevelIn(parameters)
	timeout, err := l.timeout(parameters)
	delete(parameters, dag.TimeoutParameter)
	if err == nil {
		err = l.take(1, 0, l.priority)
	}
	if err == nil {
		defer l.take(-1, 0, 0) //nolint:errcheck // giving back never fails
		limited, cancel := context.WithTimeout(l.grant.own(ctx), timeout)
		defer cancel()
		err = explainTimeout(ctx, limited, timeout, call(limited))
	}
	l.count(ctx, l.service.tallyOf(model), start, 1, err)
	return l.grant.Explain(err)
}

func (l Lease) count(ctx context.Context, t *tally, start time.Time, rows int, err error) {
	if l.grant.Name != "" {
		trace.SpanFromContext(ctx).SetAttributes(attribute.String("tutti.caller", l.grant.Name))
	}
	t.add(ctx, l.caller, start, cmp.Or(l.Batch, rows), err)
}

func (l Lease) run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	timeout, err := l.check(ctx, req)
	var rows []dag.Row
	if err == nil {
		rows, err = l.runChecked(ctx, req, timeout)
	}
	if lone, ok := errors.AsType[*dag.RowError](err); ok && len(req.Rows) == 1 && dag.CodeOf(err) == dag.CodeOf(lone.Err) {
		err = lone.Err
	}
	return rows, err
}

func (l Lease) check(ctx context.Context, req *dag.Request) (time.Duration, error) {
	if err := l.permits(ctx, req); err != nil {
		return 0, err
	}
	for name := range req.Parameters {
		if known := l.Plan.Parameters(); name != dag.TimeoutParameter && !slices.Contains(known, name) && !l.Plan.AnyParameters() {
			return 0, dag.Errorf(dag.Invalid, "%s", suggest.Unknown("parameter", name, append(slices.Clone(known), dag.TimeoutParameter)))
		}
	}
	timeout, err := l.timeout(req.Parameters)
	if err != nil {
		return 0, err
	}
	return timeout, l.service.limits.Check(l.Endpoint(), req.Rows)
}

func (l Lease) runChecked(ctx context.Context, req *dag.Request, timeout time.Duration) (rows []dag.Row, err error) {
	if l.caller != nil {
		req.Caller.PriorityLevel = l.grant.capLevel(req.Caller.PriorityLevel)
		l.grant.capLevelIn(req.Parameters)
		req.Caller.Priority = l.priority
		if !l.named && len(req.Rows) > bulkRows {
			req.Caller.Priority = Low
		}
		if err := l.take(len(req.Rows), 0, req.Caller.Priority); err != nil {
			return nil, err
		}
		defer l.take(-len(req.Rows), 0, 0) //nolint:errcheck // giving back never fails
		if l.Plan.Caches() {
			req.Caller.Cache = cacheUse(l.caller.Header("Cache-Control"))
			defer l.setCacheStatus(req)
		}
	}
	limited, cancel := context.WithTimeout(l.grant.own(ctx), timeout)
	defer cancel()
	if req.Emit != nil {
		req.ChunksOnly = l.Plan.Decoupled()
		rows, err = dag.Stream(limited, l.Plan, req)
	} else {
		rows, err = l.Plan.Run(limited, req)
	}
	return rows, explainTimeout(ctx, limited, timeout, err)
}

// timeout returns how long a request with some parameters may take.
func (l Lease) timeout(parameters map[string]any) (time.Duration, error) {
	timeout := l.service.limits.Timeout
	if value, given := parameters[dag.TimeoutParameter]; given {
		millis, _ := value.(float64)
		if !(millis > 0) {
			return 0, dag.Errorf(dag.Invalid, "parameter %s must be a number above 0", dag.TimeoutParameter)
		}
		if nanos := millis * float64(time.Millisecond); nanos < float64(timeout) {
			timeout = time.Duration(nanos)
		}
	}
	return timeout, nil
}

// cacheUse reads a Cache-Control header. no-cache computes afresh and keeps the answer; no-store keeps out altogether.
func cacheUse(header string) *dag.CacheUse {
	use := new(dag.CacheUse)
	for directive := range strings.SplitSeq(strings.ToLower(header), ",") {
		switch strings.TrimSpace(directive) {
		case "no-cache", "max-age=0":
			use.NoRead = true
		case "no-store":
			use.NoRead = true
			use.NoWrite = true
		}
	}
	return use
}

// setCacheStatus sets the Cache-Status header of RFC 9211.
func (l Lease) setCacheStatus(req *dag.Request) {
	hits := req.Caller.Cache.Hits.Load()
	misses := req.Caller.Cache.Misses.Load()
	status := "tutti; hit"
	switch {
	case req.Caller.Cache.NoRead:
		status = "tutti; fwd=request"
	case hits == 0 && misses == 0:
		status = "tutti; fwd=bypass"
	case hits == 0:
		status = "tutti; fwd=miss"
	case misses > 0:
		status = "tutti; fwd=partial; hits=" + strconv.FormatInt(hits, 10) + "; misses=" + strconv.FormatInt(misses, 10)
	}
	l.caller.SetHeader("Cache-Status", status)
}
