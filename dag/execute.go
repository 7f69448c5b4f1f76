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

// call is one execution of one step.
type call struct {
	Request
	// origins has, for each row of the request, its index in the step's level: for Gather, the outer one.
	// It is nil while no row has been left out.
	origins []int
	level   *node
	size    int // rows in that level
}

func (c *call) origin(i int) int {
	if c.origins == nil {
		return i
	}
	return c.origins[i]
}

// execute runs one step on the rows that reach it, and stores its result.
func (r *run) execute(ctx context.Context, n *node) (err error) {
	defer Recover(&err)
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("before step %q: %w", n.Name, err)
	}
	c := &call{level: n.reads, Request: Request{
		Outputs: r.demand.steps[n.id].outputs, Partial: r.req.Partial || n.Tolerant, Admitted: r.req.Admitted || r.first > 0,
		Parameters: r.req.Parameters, Sequence: r.req.Sequence, Observe: r.req.Observe,
	}}
	if n.Flow == Gather {
		c.level = n.gives
	}
	c.size = len(r.steps[c.level.id].rows)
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
	limited, cancel := context.WithTimeout(ctx, n.Timeout)
	defer cancel()
	rows, err = n.step.Run(limited, req)
	if limited.Err() != nil && ctx.Err() == nil {
		return nil, Errorf(Timeout, "it passed its timeout of %s", n.Timeout)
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
			r.note(r.root(i, c.level), n, row.Notes...)
		}
		switch {
		case row.Err == nil:
		case n.Tolerant:
			r.note(r.root(i, c.level), n, Note{Kind: Failed, Message: row.Err.Error()})
			*row = Row{Values: n.fallback, Err: row.Err}
		default:
			r.fail(r.root(i, c.level), n.blame(row.Err))
			*row = Row{Err: row.Err}
		}
	}
	if n.Flow == FanOut {
		r.storePieces(n, c, rows)
	} else {
		r.steps[n.id].rows = rows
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
