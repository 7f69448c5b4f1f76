package cache

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
)

// lookUp fills in the rows that the cache has, and returns the numbers of the others in ascending order.
func (c *call) lookUp(ctx context.Context) (missing []int, err error) {
	for i, k := range c.keys {
		if e := c.getFromMemory(k); e != nil {
			c.answers[i] = cloneRow(e.row)
		} else {
			missing = append(missing, i)
		}
	}
	if len(missing) > 0 && c.store != nil {
		missing = c.lookUpInRedis(ctx, missing)
	}

	// Where rows depend on each other, one miss has them all computed, so no hit is worth rechecking.
	allOrNone := c.Flow == dag.AcrossRows
	if c.drift != nil && (len(missing) == 0 || !allOrNone) {
		missing, err = c.recheck(ctx, missing)
		if err != nil {
			return nil, err
		}
	}
	if len(missing) > 0 && allOrNone {
		missing = c.allRows()
	}
	c.recordLookup(ctx, len(c.keys)-len(missing), len(missing))
	return missing, nil
}

// lookUpInRedis is lookUp for some rows in Redis. It asks once for each key, however many rows have it.
func (c *call) lookUpInRedis(ctx context.Context, rows []int) (missing []int) {
	var keys []key
	var redisKeys []string
	found := map[key]*entry{}
	for _, i := range rows {
		k := c.keys[i]
		if _, asked := found[k]; !asked {
			found[k] = nil
			keys = append(keys, k)
			redisKeys = append(redisKeys, c.redisKey(k))
		}
	}

	for at, value := range c.store.Get(ctx, redisKeys) {
		if value == "" {
			continue
		}
		e := decode(keys[at], []byte(value))
		if e == nil || !fitsOutputs(e.row, &c.Signature) {
			c.store.Damaged(ctx)
		} else if c.timeLeft(e) > 0 && c.drift.freshness(e.row) != stale {
			found[keys[at]] = e
			c.putInMemory(keys[at], e)
		}
	}

	for _, i := range rows {
		if e := found[c.keys[i]]; e != nil {
			c.answers[i] = cloneRow(e.row)
		} else {
			missing = append(missing, i)
		}
	}
	traceCount(ctx, "tutti.cache.redis_hits", len(rows)-len(missing))
	return missing
}

// recordLookup counts hits and misses in the metrics, for the caller and on its span.
func (c *call) recordLookup(ctx context.Context, hits, misses int) {
	c.Metrics.RecordCacheLookup(ctx, hits, misses)
	if use := c.req.Caller.Cache; use != nil {
		use.Hits.Add(int64(hits))
		use.Misses.Add(int64(misses))
	}
	switch {
	case misses == 0:
		traceOutcome(ctx, "hit")
	case hits == 0:
		traceOutcome(ctx, "miss")
	default:
		traceOutcome(ctx, "partial")
	}
}
