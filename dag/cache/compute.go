package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// stream emits the hits at once, and computes the missing rows alone: a slow reader would hold up whoever shared them.
func (c *call) stream(ctx context.Context, missing []int) error {
	for i, answer := range c.answers {
		if _, isMissing := slices.BinarySearch(missing, i); isMissing {
			continue
		}
		if err := c.req.Emit(i, answer.Values); err != nil {
			return err
		}
	}
	return c.computeAlone(ctx, missing)
}

// computeAlone computes some rows on the caller's own context, and shares them with nobody.
func (c *call) computeAlone(ctx context.Context, rows []int) error {
	subset, keys := c.subset(rows)
	answers, err := c.compute(ctx, &subset.Request, keys)
	if err != nil {
		return c.handleFailure(ctx, subset, rows, err)
	}
	subset.PutBack(c.answers, answers)
	return nil
}

// subset returns the request for some rows, and their keys. Its rows are copies, since it may outlive the caller's.
func (c *call) subset(rows []int) (*dag.Subset, []key) {
	subset := c.req.Pick(rows)
	subset.ChunksOnly = false // the whole answer is stored
	keys := make([]key, len(rows))
	for at, i := range rows {
		subset.Rows[at] = cloneRow(subset.Rows[at])
		keys[at] = c.keys[i]
	}
	return subset, keys
}

// handleFailure takes the error of computing a subset. If the caller has use for its other rows, the error goes in the
// lost rows. Otherwise it is returned, and ends the request.
func (c *call) handleFailure(ctx context.Context, subset *dag.Subset, lost []int, err error) error {
	if failed, ok := errors.AsType[*dag.RowError](err); ok && failed.Row < len(subset.Rows) {
		return subset.Renumber(err)
	}
	if !c.req.Partial || c.req.Emit != nil || ctx.Err() != nil || len(lost) == len(c.answers) {
		return err
	}
	for _, i := range lost {
		c.answers[i] = dag.Row{Err: err}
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

	ready := time.Now()
	if req.Scope.SketchesWanted {
		dag.AddSketches(called, rows, req.Outputs) // for the rows that skipped every drifting step
		for _, row := range rows {
			markReady(row, called, ready)
		}
	}
	if !c.versionChanged() && !forbidsWriting(req) {
		for i, row := range rows {
			c.put(keys[i], ready, row, req.Outputs)
		}
	}
	return rows, nil
}

// put stores the wanted outputs of a row in memory and in Redis, if the row is fit to be kept.
func (s *step) put(k key, written time.Time, row dag.Row, wanted []bool) {
	row, size := keepWanted(row, wanted)
	if !isOwnAnswer(row) || size > maxEntry {
		return
	}
	data := encode(k, written, row)
	if s.memory != nil {
		s.putInMemory(k, decode(k, data)) // a copy, so that the entry does not hold on to a whole batch's memory
	}
	if s.store != nil {
		s.store.Put(s.redisKey(k), data)
	}
}
