package cache

import (
	"context"
	"encoding/hex"
	"log/slog"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// recheck computes afresh some hits of a drifting step, if they are due. It returns the missing rows, along with the
// hits that turn out not to hold.
func (c *call) recheck(ctx context.Context, missing []int) ([]int, error) {
	doubted, worst := c.doubtedHits()
	if worst == fresh {
		return missing, nil
	}
	checkCtx := ctx
	if worst == due {
		if !c.drift.renewing.CompareAndSwap(false, true) {
			return missing, nil
		}
		defer c.drift.renewing.Store(false)
		// These hits may still answer, so a slow model must not cost the caller all its time.
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			checkCtx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
			defer cancel()
		}
	}

	if c.store != nil {
		c.drift.dropBefore(c.store.Changed(ctx, hex.EncodeToString(c.seed[:])))
	}
	c.recomputeSamples(checkCtx, doubted)
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	for i, row := range c.answers {
		// A recomputed row stays: rechecking the others may have taken two periods, but it is as new as there can be.
		if c.drift.freshness(row) >= overdue && !c.recomputed[i] {
			c.answers[i] = dag.Row{}
			missing = append(missing, i)
		}
	}
	slices.Sort(missing)
	return missing, nil
}

// doubtedHits returns the hits that are not fresh, and the worst freshness among them.
func (c *call) doubtedHits() (doubted []int, worst freshness) {
	for i, row := range c.answers {
		if state := c.drift.freshness(row); state != fresh {
			doubted = append(doubted, i)
			worst = max(worst, state)
		}
	}
	return doubted, worst
}

// recomputeSamples computes ever larger samples of the doubted hits, until each is known to be fresh or stale.
// It stops early if the step gives no answer.
func (c *call) recomputeSamples(ctx context.Context, doubted []int) {
	// The oldest entries go first, since they speak for all the others.
	slices.SortStableFunc(doubted, func(a, b int) int { return madeAt(c.answers[a]).Compare(madeAt(c.answers[b])) })
	for size := rowsToConfirm; ctx.Err() == nil; size *= 4 {
		doubted = slices.DeleteFunc(doubted, func(i int) bool {
			state := c.drift.freshness(c.answers[i])
			return state == fresh || state == stale
		})
		if len(doubted) == 0 {
			return
		}
		sample := doubted[:min(size, len(doubted))]
		if c.Flow == dag.AcrossRows {
			sample = c.allRows()
		}
		if !c.recompute(ctx, sample) {
			return
		}
		doubted = doubted[min(len(sample), len(doubted)):]
	}
}

// recompute replaces some hits with new answers, and learns from the differences. It reports whether all got one.
func (c *call) recompute(ctx context.Context, rows []int) bool {
	req := *c.req
	req.Partial = true
	req.Emit = nil
	req.Caller.Cache = &dag.CacheUse{NoRead: true, NoWrite: forbidsWriting(c.req)}
	req.Caller.Tokens = nil
	again := &call{step: c.step, req: &req, version: c.version, keys: c.keys, answers: make([]dag.Row, len(c.answers))}
	err := again.computeShared(ctx, rows)

	if c.recomputed == nil {
		c.recomputed = map[int]bool{}
	}
	allAnswered := true
	for _, i := range rows {
		row := again.answers[i]
		if err != nil {
			row = dag.Row{Err: err}
		}
		if isOwnAnswer(row) {
			c.detectChange(c.keys[i], c.answers[i], row)
			c.answers[i] = row
			c.recomputed[i] = true
			continue
		}
		allAnswered = false
		if lackedServer(row) {
			c.drift.pause(c.answers[i])
		}
	}
	return allAnswered
}

// lackedServer reports whether a row that is not the step's own answer failed for want of a server, and not by what
// its model said.
func lackedServer(row dag.Row) bool {
	if row.Err != nil {
		return dag.CodeOf(row.Err) == dag.Unavailable
	}
	// With no error, a fallback stood in, or on_error did.
	return !slices.ContainsFunc(row.Notes, func(note dag.Note) bool {
		return note.Kind == dag.Failed && note.Code != dag.Unavailable
	})
}

// refresh computes all rows for a caller who wants no hits. The entries that they replace may show a change too.
func (c *call) refresh(ctx context.Context) error {
	replaced := make([]*entry, len(c.keys))
	if c.drift != nil {
		for i, k := range c.keys {
			replaced[i] = c.getFromMemory(k)
		}
	}
	if err := c.computeAlone(ctx, c.allRows()); err != nil {
		return err
	}
	for i, e := range replaced {
		if e != nil && isOwnAnswer(c.answers[i]) {
			c.detectChange(c.keys[i], e.row, c.answers[i])
		}
	}
	return nil
}

// detectChange compares a cached row with a later answer. If the model has changed, it drops the step's entries, here
// and for the other gateways.
func (c *call) detectChange(k key, cached, later dag.Row) {
	if c.versionChanged() {
		return // the new version has keys of its own
	}
	changed := c.drift.compare(k, cached, later)
	if !c.drift.dropBefore(changed) {
		return
	}
	slog.Info("a cached answer has changed, so the earlier entries are dropped", "ensemble", c.Metrics.Ensemble, "step", c.Metrics.Step)
	if c.store != nil {
		c.store.SetChanged(hex.EncodeToString(c.seed[:]), changed)
	}
}
