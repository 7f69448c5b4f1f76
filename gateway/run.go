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

// TimeoutParameter is the request parameter with which a caller sets its own deadline, in milliseconds.
const TimeoutParameter = "timeout_ms"

// Run answers a request within the limits and the caller's rights, and counts it in the ensemble's statistics.
// If the request has an Emit, that gets the whole answer, as dag.Stream gives it.
func (l Lease) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	start := time.Now()
	if l.grant.Name != "" {
		trace.SpanFromContext(ctx).SetAttributes(attribute.String("tutti.caller", l.grant.Name))
	}
	rows, err := l.run(ctx, req)
	l.of.tallies[l.Plan].add(ctx, l.caller, start, cmp.Or(l.Batch, len(req.Rows)), err)
	return rows, err
}

func (l Lease) run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	timeout, err := l.check(req)
	var rows []dag.Row
	if err == nil {
		rows, err = l.runChecked(ctx, req, timeout)
	}
	if lone, ok := errors.AsType[*dag.RowError](err); ok && len(req.Rows) == 1 && dag.CodeOf(err) == dag.CodeOf(lone.Err) {
		err = lone.Err
	}
	return rows, err
}

func (l Lease) check(req *dag.Request) (time.Duration, error) {
	if err := l.permits(req); err != nil {
		return 0, err
	}
	timeout, err := l.timeout(req.Parameters)
	if err != nil {
		return 0, err
	}
	return timeout, l.service.limits.Check(l.Plan, req.Rows)
}

func (l Lease) runChecked(ctx context.Context, req *dag.Request, timeout time.Duration) (rows []dag.Row, err error) {
	if l.caller != nil {
		if req.Priority = l.priority; !l.named && len(req.Rows) > bulkRows {
			req.Priority = Low
		}
		if err := l.take(len(req.Rows), 0, req.Priority); err != nil {
			return nil, err
		}
		defer l.take(-len(req.Rows), 0, 0) //nolint:errcheck // giving back never fails
		if l.Plan.Caches() {
			req.Cache = cacheUse(l.caller.Header("Cache-Control"))
			defer l.tellCache(req)
		}
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if req.Emit != nil {
		req.PiecesOnly = l.Plan.Responses()
		rows, err = dag.Stream(limited, l.Plan, req)
	} else {
		rows, err = l.Plan.Run(limited, req)
	}
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return nil, dag.Errorf(dag.Timeout, "the request passed its timeout of %s: %s", timeout, err.Error())
	}
	return rows, err
}

// timeout checks a request's parameters, and returns how long it may take.
func (l Lease) timeout(parameters map[string]any) (time.Duration, error) {
	timeout := l.service.limits.Timeout
	for name, value := range parameters {
		if name == TimeoutParameter {
			millis, ok := value.(float64)
			if !ok || millis <= 0 {
				return 0, dag.Errorf(dag.Invalid, "parameter %s must be a number above 0", name)
			}
			if nanos := millis * float64(time.Millisecond); nanos < float64(timeout) {
				timeout = time.Duration(nanos)
			}
		} else if known := l.Plan.Parameters(); !slices.Contains(known, name) && !l.Plan.AnyParameters() {
			return 0, dag.Errorf(dag.Invalid, "%s", suggest.Unknown("parameter", name, append(slices.Clone(known), TimeoutParameter)))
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
			use.NoRead, use.NoWrite = true, true
		}
	}
	return use
}

// tellCache sets the Cache-Status header of RFC 9211.
func (l Lease) tellCache(req *dag.Request) {
	hits, misses := req.Cache.Hits.Load(), req.Cache.Misses.Load()
	status := "tutti; hit"
	switch {
	case req.Cache.NoRead:
		status = "tutti; fwd=request"
	case hits == 0 && misses == 0:
		status = "tutti; fwd=bypass"
	case hits == 0:
		status = "tutti; fwd=miss"
	case misses > 0:
		status = "tutti; fwd=partial; hits=" + strconv.FormatInt(hits, 10) + "; misses=" + strconv.FormatInt(misses, 10)
	}
	l.caller.Tell("Cache-Status", status)
}
