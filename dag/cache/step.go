package cache

import (
	"context"
	"encoding/hex"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/dag"
)

// step is a step or a plan behind the cache.
type step struct {
	dag.Cacheable
	*section
	prefix string // the start of the step's keys in Redis
	seed   key    // what all its keys have in common
	drift  *drift // nil if nothing that it runs drifts

	// Shared calls belong to a step and not to the section, so that all who wait for one hold a lease on the same plan.
	mu       sync.Mutex
	underWay map[key]sharedRow
}

// call is one request on its way through the cache. Its methods name rows by their numbers in the request.
type call struct {
	*step
	req     *dag.Request
	version string
	keys    []key
	answers []dag.Row
	// recomputed has the hits that were computed again.
	recomputed map[int]bool
}

func (s *step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	version, known := s.currentVersion()
	if !known || s.mustBypass(req) {
		traceOutcome(ctx, "bypass")
		return s.Step.Run(ctx, req)
	}

	c := &call{
		step:    s,
		req:     req,
		version: version,
		keys:    s.keys(req, version, dag.Owner(ctx)),
		answers: make([]dag.Row, len(req.Rows)),
	}
	if err := c.answer(ctx); err != nil {
		return nil, err
	}
	if s.drift != nil && !req.Scope.SketchesWanted {
		for i := range c.answers {
			c.answers[i].Notes = dag.WithoutSketches(c.answers[i].Notes)
		}
	}
	return c.answers, nil
}

// mustBypass reports whether a request's answers depend on more than its rows, or its caller wants no cache at all.
func (s *step) mustBypass(req *dag.Request) bool {
	if req.Caller.Sequence.ID != "" {
		return true
	}
	if s.Traits.IsRandom != nil && s.Traits.IsRandom(req.Parameters) {
		return true
	}
	return forbidsReading(req) && forbidsWriting(req)
}

func forbidsReading(req *dag.Request) bool { return req.Caller.Cache != nil && req.Caller.Cache.NoRead }

func forbidsWriting(req *dag.Request) bool {
	return req.Caller.Cache != nil && req.Caller.Cache.NoWrite
}

// answer fills in every row, from the cache or by computing it.
func (c *call) answer(ctx context.Context) error {
	if forbidsReading(c.req) {
		traceOutcome(ctx, "refresh")
		return c.refresh(ctx)
	}
	missing, err := c.lookUp(ctx)
	switch {
	case err != nil || len(missing) == 0:
		return err
	case c.req.Emit != nil && c.Traits.Streams:
		return c.stream(ctx, missing)
	default:
		return c.computeShared(ctx, missing)
	}
}

func (s *step) currentVersion() (version string, known bool) {
	if s.Version == nil {
		return "", true
	}
	return s.Version()
}

// versionChanged reports whether another version than that of the call's keys may be answering by now.
func (c *call) versionChanged() bool {
	version, known := c.currentVersion()
	return !known || version != c.version
}

func (s *step) redisKey(k key) string { return s.prefix + hex.EncodeToString(k[:]) }

func (c *call) allRows() []int {
	rows := make([]int, len(c.keys))
	for i := range rows {
		rows[i] = i
	}
	return rows
}

func traceOutcome(ctx context.Context, outcome string) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(attribute.String("tutti.cache.outcome", outcome))
	}
}

func traceCount(ctx context.Context, name attribute.Key, rows int) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(name.Int(rows))
	}
}
