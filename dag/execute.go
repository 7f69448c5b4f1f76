package dag

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// MaxPieces is the most pieces that one step may make of one row of a request.
	MaxPieces = 4096
	// maxSlicePieces bounds the pieces of all rows that run together.
	maxSlicePieces = 1 << 18
)

// call is one execution of one step, on a span of the rows of its level: for Gather, the outer one.
type call struct {
	Request
	level      *node
	from, size int
	// origins has, for each row of the request, its place in the span. It is nil while no row has been left out.
	origins []int
}

// origin returns the row of the level that a row of the request stands for.
func (c *call) origin(i int) int {
	if c.origins == nil {
		return c.from + i
	}
	return c.from + c.origins[i]
}

// execute runs one step on the rows that reach it, and stores its result.
func (r *run) execute(ctx context.Context, n *node) (err error) {
	defer Recover(&err)
	level := n.reads
	if n.Flow == Gather {
		level = n.gives
	}
	switch size := len(r.steps[level.id].rows); {
	case r.steps[n.id].done:
		return nil
	case n.Flow == RowWise && level.id != 0 && size > r.plan.sliceRows:
		return r.executeInSlices(ctx, n, size)
	default:
		return r.executeSpan(ctx, n, &call{level: level, size: size})
	}
}

func (r *run) executeSpan(ctx context.Context, n *node, c *call) (err error) {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("before step %q: %w", n.Name, err)
	}
	c.Request = Request{
		Outputs: r.demand.steps[n.id].outputs, Partial: r.req.Partial || n.Tolerant, Admitted: r.req.Admitted || r.first+c.from > 0,
		Patience: r.req.Patience, Parameters: r.req.Parameters, Sequence: r.req.Sequence, Observe: r.req.Observe,
	}
	refused := r.prepare(n, c)
	if err := r.stopped(); err != nil {
		return err
	}
	var rows []Row
	if len(c.Rows) > 0 {
		if rows, err = r.invoke(ctx, n, c); err != nil {
			return err
		}
	}
	r.store(n, c, rows, refused)
	return r.stopped()
}

// invoke calls a step. Its error ends the run; what only costs the step's rows is put in those.
func (r *run) invoke(ctx context.Context, n *node, c *call) ([]Row, error) {
	if n.Streams && r.req.Emit != nil && n.gives.id == 0 {
		c.Emit = r.relay(n, c)
	}
	var start time.Time
	if c.Observe != nil {
		start = time.Now()
	}
	rows, err := n.run(ctx, &c.Request)
	if c.Observe != nil {
		c.Observe(n.Name, time.Since(start))
	}
	if err == nil && len(rows) != len(c.Rows) {
		err = fmt.Errorf("it returned %d rows for %d", len(rows), len(c.Rows))
	}
	if err == nil {
		return rows, nil
	}
	if inner, ok := errors.AsType[*RowError](err); ok && inner.Row < len(c.Rows) {
		if err = inner.Err; !c.Partial { // number the row as our own caller does
			return nil, &RowError{r.first + r.root(c.origin(inner.Row), c.level), n.blame(err)}
		}
	}
	if !c.Partial || ctx.Err() != nil {
		return nil, n.blame(err)
	}
	return slices.Repeat([]Row{{Err: err}}, len(c.Rows)), nil
}

func (n *node) run(ctx context.Context, req *Request) (rows []Row, err error) {
	defer Recover(&err)
	if n.Timeout == 0 {
		return n.step.Run(ctx, req)
	}
	timeout := time.Duration(min(float64(n.Timeout)*float64(max(1, req.Patience)), 1<<62))
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	rows, err = n.step.Run(limited, req)
	if limited.Err() != nil && ctx.Err() == nil {
		return nil, Errorf(Timeout, "it passed its timeout of %s", timeout)
	}
	return rows, err
}

func (n *node) blame(err error) error { return &stepError{n.Name, err} }

// relay passes what a step emits to the outputs of the plan that are wired straight to it.
func (r *run) relay(n *node, c *call) func(int, []tensor.Tensor) error {
	return func(row int, values []tensor.Tensor) error {
		out, some := make([]tensor.Tensor, len(r.plan.outputs)), false
		for port, l := range r.plan.links {
			if s := l.from[0]; r.demand.outputs[port] && s.node == n && !values[s.port].Absent() {
				out[port], some = values[s.port], true
			}
		}
		if !some {
			return nil
		}
		return r.req.Emit(r.first+c.origin(row), out)
	}
}

// store files a step's rows under the rows of its level. The rows in refused failed before the step saw them.
func (r *run) store(n *node, c *call, rows []Row, refused map[int]error) {
	if c.origins != nil {
		spread := make([]Row, c.size)
		for i, row := range rows {
			spread[c.origins[i]] = row
		}
		for i, err := range refused {
			spread[i].Err = err
		}
		rows = spread
	}
	if n.Flow == FanOut {
		r.limitPieces(n, rows)
	}
	for i := range rows {
		row := &rows[i]
		if len(row.Notes) > 0 {
			r.note(r.root(c.from+i, c.level), n, row.Notes...)
		}
		switch {
		case row.Err == nil:
		case n.Tolerant:
			r.note(r.root(c.from+i, c.level), n, Note{Kind: Failed, Message: row.Err.Error()})
			*row = Row{Values: n.fallback, Err: row.Err}
		default:
			r.fail(r.root(c.from+i, c.level), n.blame(row.Err))
			*row = Row{Err: row.Err}
		}
	}
	switch step := &r.steps[n.id]; {
	case n.Flow == FanOut:
		r.storePieces(n, c, rows)
	case c.from == 0:
		step.rows = rows
	default:
		step.rows = append(step.rows, rows...)
	}
}

// limitPieces fails the rows that have too many pieces.
func (r *run) limitPieces(n *node, rows []Row) {
	counts, total := make([]int, len(r.out)), 0
	for i := range rows {
		count := &counts[r.root(i, n.reads)]
		switch *count += len(rows[i].Pieces); {
		case *count > MaxPieces:
			rows[i] = Row{Err: Errorf(TooLarge, "it made %d pieces of one row, and the limit is %d", *count, MaxPieces)}
		case total+len(rows[i].Pieces) > maxSlicePieces:
			rows[i] = Row{Err: Errorf(TooLarge, "it made more than %d pieces at once: send fewer rows in a request", maxSlicePieces)}
		}
		total += len(rows[i].Pieces)
	}
}

func (r *run) storePieces(n *node, c *call, rows []Row) {
	step := &r.steps[n.id]
	step.ran = make([]bool, len(rows))
	for i := range c.Rows {
		step.ran[c.origin(i)] = rows[c.origin(i)].Err == nil
	}
	for i, row := range rows {
		for _, piece := range row.Pieces {
			step.rows = append(step.rows, Row{Values: piece})
			step.parents = append(step.parents, i)
		}
	}
}
