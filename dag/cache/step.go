package cache

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// step is a step or a plan behind the cache.
type step struct {
	dag.Cacheable
	*section
	prefix string
	seed   key
	drift  *drift // nil if nothing that it runs drifts

	// Flights belong to a step and not to the section, so that all who wait for one hold a lease on the same plan.
	mu      sync.Mutex
	flights map[key]seat
}

// call is one request on its way through the cache.
type call struct {
	*step
	req     *dag.Request
	version string
	keys    []key
	out     []dag.Row
	// recomputed has the hits that were computed again.
	recomputed map[int]bool
}

func (s *step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	version, known := s.currentVersion()
	if !known || req.Caller.Sequence.ID != "" || s.Traits.IsRandom != nil && s.Traits.IsRandom(req.Parameters) || req.Caller.Cache != nil && req.Caller.Cache.NoRead && req.Caller.Cache.NoWrite {
		tell(ctx, "bypass")
		return s.Step.Run(ctx, req)
	}
	c := &call{step: s, req: req, version: version, keys: s.keys(req, version, dag.Owner(ctx)), out: make([]dag.Row, len(req.Rows))}
	if err := c.answer(ctx); err != nil {
		return nil, err
	}
	if s.drift != nil && !req.Scope.SketchesWanted {
		for i := range c.out {
			c.out[i].Notes = dag.WithoutSketches(c.out[i].Notes)
		}
	}
	return c.out, nil
}

func (c *call) answer(ctx context.Context) error {
	if c.req.Caller.Cache != nil && c.req.Caller.Cache.NoRead {
		tell(ctx, "refresh")
		return c.refresh(ctx)
	}
	missing, err := c.look(ctx)
	switch {
	case err != nil || len(missing) == 0:
		return err
	case c.req.Emit != nil && c.Traits.Streams:
		return c.stream(ctx, missing)
	default:
		return c.together(ctx, missing)
	}
}

func tell(ctx context.Context, outcome string) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(attribute.String("tutti.cache.outcome", outcome))
	}
}

func tellCount(ctx context.Context, name attribute.Key, rows int) {
	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		span.SetAttributes(name.Int(rows))
	}
}

func (s *step) currentVersion() (string, bool) {
	if s.Version == nil {
		return "", true
	}
	return s.Version()
}

func (s *step) name(k key) string { return s.prefix + hex.EncodeToString(k[:]) }

func (c *call) all() []int {
	rows := make([]int, len(c.keys))
	for i := range rows {
		rows[i] = i
	}
	return rows
}

// look fills in the rows that are known, and returns the places of the others.
func (c *call) look(ctx context.Context) (missing []int, err error) {
	for i, k := range c.keys {
		if e := c.recall(k); e != nil {
			c.out[i] = own(e.row)
		} else {
			missing = append(missing, i)
		}
	}
	if len(missing) > 0 && c.store != nil {
		missing = c.fetch(ctx, missing)
	}
	if c.drift != nil && (len(missing) == 0 || c.Flow != dag.AcrossRows) {
		missing, err = c.recheck(ctx, missing)
		if err != nil {
			return nil, err
		}
	}
	if len(missing) > 0 && c.Flow == dag.AcrossRows {
		missing = c.all()
	}
	hits := len(c.keys) - len(missing)
	c.Metrics.RecordCacheLookup(ctx, hits, len(missing))
	if c.req.Caller.Cache != nil {
		c.req.Caller.Cache.Hits.Add(int64(hits))
		c.req.Caller.Cache.Misses.Add(int64(len(missing)))
	}
	switch {
	case len(missing) == 0:
		tell(ctx, "hit")
	case hits == 0:
		tell(ctx, "miss")
	default:
		tell(ctx, "partial")
	}
	return missing, nil
}

// fetch is look for Redis. It asks once for each key, however many rows have it.
func (c *call) fetch(ctx context.Context, rows []int) (missing []int) {
	var keys []key
	var names []string
	found := map[key]*entry{}
	for _, i := range rows {
		if _, asked := found[c.keys[i]]; !asked {
			found[c.keys[i]] = nil
			keys = append(keys, c.keys[i])
			names = append(names, c.name(c.keys[i]))
		}
	}
	for at, value := range c.store.Get(ctx, names) {
		if value == "" {
			continue
		}
		if e := decode(keys[at], []byte(value)); e == nil || !fits(e.row, &c.Signature) {
			c.store.Damaged(ctx)
		} else if c.left(e) > 0 && c.drift.standing(e.row) != stale {
			found[keys[at]] = e
			c.keep(keys[at], e)
		}
	}
	for _, i := range rows {
		if e := found[c.keys[i]]; e != nil {
			c.out[i] = own(e.row)
		} else {
			missing = append(missing, i)
		}
	}
	tellCount(ctx, "tutti.cache.redis_hits", len(rows)-len(missing))
	return missing
}

// stream emits the known rows at once, and computes the others alone: a slow reader would hold up whoever shared them.
func (c *call) stream(ctx context.Context, missing []int) error {
	for i, rest := 0, missing; i < len(c.out); i++ {
		if len(rest) > 0 && rest[0] == i {
			rest = rest[1:]
		} else if err := c.req.Emit(i, c.out[i].Values); err != nil {
			return err
		}
	}
	return c.alone(ctx, missing)
}

// alone computes some rows on the caller's own context.
func (c *call) alone(ctx context.Context, rows []int) error {
	req, keys := c.part(rows)
	if req.Emit != nil {
		req.Emit = func(row int, values []tensor.Tensor) error { return c.req.Emit(rows[row], values) }
	}
	answers, err := c.compute(ctx, req, keys)
	if err != nil {
		return c.failed(ctx, rows, rows, err)
	}
	for at, i := range rows {
		c.out[i] = answers[at]
	}
	return nil
}

// part returns the request for some rows, and their keys.
func (c *call) part(rows []int) (*dag.Request, []key) {
	req := *c.req
	keys := make([]key, len(rows))
	req.Rows = make([]dag.Row, len(rows))
	req.ChunksOnly = false
	for at, i := range rows {
		req.Rows[at] = own(c.req.Rows[i])
		keys[at] = c.keys[i]
	}
	return &req, keys
}

// failed takes the error of a call with the rows in sent. It costs only the lost ones, if the caller has use for others.
func (c *call) failed(ctx context.Context, sent, lost []int, err error) error {
	if inner, ok := errors.AsType[*dag.RowError](err); ok && inner.Row < len(sent) {
		return &dag.RowError{Row: sent[inner.Row], Err: inner.Err}
	}
	if !c.req.Partial || c.req.Emit != nil || ctx.Err() != nil || len(lost) == len(c.out) {
		return err
	}
	for _, i := range lost {
		c.out[i] = dag.Row{Err: err}
	}
	return nil
}

// compute runs the step and stores its answers, unless another version has come meanwhile and may have given them.
// It reads nothing of the caller's request, which may have ended.
func (c *call) compute(ctx context.Context, req *dag.Request, keys []key) (rows []dag.Row, err error) {
	defer dag.Recover(&err)
	req.Scope.SketchesWanted = c.drift != nil
	called := time.Now()
	rows, err = c.Step.Run(ctx, req)
	if err != nil {
		return nil, err
	}
	if len(rows) != len(keys) {
		return nil, fmt.Errorf("it returned %d rows for %d", len(rows), len(keys))
	}
	now := time.Now()
	if req.Scope.SketchesWanted {
		dag.AddSketches(called, rows, req.Outputs) // for the rows that passed the drifting steps by
		for _, row := range rows {
			markReady(row, called, now)
		}
	}
	if version, known := c.currentVersion(); !known || version != c.version || req.Caller.Cache != nil && req.Caller.Cache.NoWrite {
		return rows, nil
	}
	for i, row := range rows {
		row, size := trim(row, req.Outputs)
		if !sound(row) || size > maxEntry {
			continue
		}
		data := encode(keys[i], now, row)
		if c.memory != nil {
			c.keep(keys[i], decode(keys[i], data))
		}
		if c.store != nil {
			c.store.Put(c.name(keys[i]), data)
		}
	}
	return rows, nil
}
