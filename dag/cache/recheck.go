package cache

import (
	"context"
	"encoding/hex"
	"log/slog"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// recheck computes some hits afresh, if the step drifts and they are due. It returns the missing rows, with the hits
// that turn out not to hold.
func (c *call) recheck(ctx context.Context, missing []int) ([]int, error) {
	var doubted []int
	worst := fresh
	for i, row := range c.out {
		if s := c.drift.standing(row); s != fresh {
			doubted = append(doubted, i)
			worst = max(worst, s)
		}
	}
	if worst == fresh {
		return missing, nil
	}
	checking := ctx
	if worst == due {
		if !c.drift.renewing.CompareAndSwap(false, true) {
			return missing, nil
		}
		defer c.drift.renewing.Store(false)
		// These hits may still answer, so a slow model must not cost the caller all its time.
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			checking, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
			defer cancel()
		}
	}
	if c.store != nil {
		c.drift.dropBefore(c.store.Changed(ctx, hex.EncodeToString(c.seed[:])))
	}
	// The oldest entries go first, since they speak for all the others.
	slices.SortStableFunc(doubted, func(a, b int) int { return madeAt(c.out[a]).Compare(madeAt(c.out[b])) })
	for size := rowsToConfirm; checking.Err() == nil; size *= 4 {
		doubted = slices.DeleteFunc(doubted, func(i int) bool {
			s := c.drift.standing(c.out[i])
			return s == fresh || s == stale
		})
		if len(doubted) == 0 {
			break
		}
		sample := doubted[:min(size, len(doubted))]
		if c.Flow == dag.AcrossRows {
			sample = c.all()
		}
		if !c.computeAgain(checking, sample) {
			break
		}
		doubted = doubted[min(len(sample), len(doubted)):]
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for i, row := range c.out {
		// Rechecking the other rows may have taken two periods, and this one is still as new as there can be.
		if s := c.drift.standing(row); !c.recomputed[i] && s >= overdue {
			c.out[i] = dag.Row{}
			missing = append(missing, i)
		}
	}
	slices.Sort(missing)
	return missing, nil
}

// computeAgain replaces some hits with new answers, and learns from the differences. It reports whether all had one.
func (c *call) computeAgain(ctx context.Context, rows []int) bool {
	req := *c.req
	req.Caller.Cache = &dag.CacheUse{NoRead: true, NoWrite: c.req.Caller.Cache != nil && c.req.Caller.Cache.NoWrite}
	req.Partial = true
	req.Emit = nil
	req.Caller.Tokens = nil
	again := &call{step: c.step, req: &req, version: c.version, keys: c.keys, out: make([]dag.Row, len(c.out))}
	err := again.together(ctx, rows)
	if c.recomputed == nil {
		c.recomputed = map[int]bool{}
	}
	answered := true
	for _, i := range rows {
		row := again.out[i]
		if err != nil {
			row = dag.Row{Err: err}
		}
		if sound(row) {
			c.learn(c.keys[i], c.out[i], row)
			c.out[i] = row
			c.recomputed[i] = true
			continue
		}
		answered = false
		if unavailable(row) {
			c.drift.pause(c.out[i])
		}
	}
	return answered
}

// unavailable reports whether a row that is not sound failed for want of a server, and not by its model's answer.
func unavailable(row dag.Row) bool {
	if row.Err != nil {
		return dag.CodeOf(row.Err) == dag.Unavailable
	}
	// Otherwise a fallback stood in, or on_error did.
	return !slices.ContainsFunc(row.Notes, func(note dag.Note) bool { return note.Kind == dag.Failed && note.Code != dag.Unavailable })
}

// refresh computes all rows for a caller who wants no hits. What they replace may show a change too.
func (c *call) refresh(ctx context.Context) error {
	replaced := make([]*entry, len(c.keys))
	for i, k := range c.keys {
		if c.drift != nil {
			replaced[i] = c.recall(k)
		}
	}
	if err := c.alone(ctx, c.all()); err != nil {
		return err
	}
	for i, e := range replaced {
		if e != nil && sound(c.out[i]) {
			c.learn(c.keys[i], e.row, c.out[i])
		}
	}
	return nil
}

// learn drops the step's entries, here and for the other gateways, if a row has changed.
func (c *call) learn(k key, cached, later dag.Row) {
	if version, known := c.currentVersion(); !known || version != c.version {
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
