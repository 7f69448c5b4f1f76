package dag

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/internal/step/formula"
	"github.com/tutti-gateway/tutti/tensor"
)

// prepare fills a call with the rows that reach its step: those that have not failed, have every required input
// and meet the condition. It returns the errors of rows that cannot be given to the step, by their place in the call's span.
func (r *run) prepare(n *node, c *call) (refused map[int]error) {
	ports := len(n.links)
	if n.Flow == Gather {
		ports = 0
	}
	c.Rows = NewRows(c.size, ports)
	kept := 0
	piece := 0
	for i := range c.size {
		var (
			keep bool
			err  error
		)
		if n.Flow == Gather {
			keep, err = r.readPieces(n, i, &piece, &c.Rows[kept])
		} else {
			keep, err = r.read(n, c.from+i, c.Rows[kept].Values)
		}
		if err != nil {
			if refused == nil {
				refused = map[int]error{}
			}
			refused[i] = err
		}
		if !keep && c.origins == nil {
			c.origins = make([]int, i, c.size)
			for earlier := range c.origins {
				c.origins[earlier] = earlier
			}
		}
		if keep {
			kept++
			if c.origins != nil {
				c.origins = append(c.origins, i)
			}
		}
	}
	c.Rows = c.Rows[:kept]
	return refused
}

// read puts the inputs of one row in values, and reports whether the step is to run on it.
func (r *run) read(n *node, row int, values []tensor.Tensor) (bool, error) {
	if r.failed(r.root(row, n.reads)) {
		return false, nil
	}
	for port := range n.links {
		values[port] = r.value(&n.links[port], n.reads, row)
		if values[port].Absent() && !n.Inputs[port].Optional {
			return false, nil
		}
	}
	if holds, err := r.holds(n, n.reads, row); !holds {
		return false, err
	}
	for port, value := range values {
		if in := &n.Inputs[port]; n.links[port].recheck && !value.Absent() && !in.Type.Holds(value) {
			return false, Errorf(Invalid, "input %q: expected %s, but got %s", in.Name, in.Type, value)
		}
	}
	return true, nil
}

// readPieces puts the pieces of one row in out. They start at *next, which it moves past them.
// A condition on the pieces chooses among them, and one on the row skips the row.
func (r *run) readPieces(n *node, row int, next *int, out *Row) (bool, error) {
	source := &r.steps[n.reads.id]
	first := *next
	for *next < len(source.parents) && source.parents[*next] == row {
		*next++
	}
	if !source.ran[row] || r.failed(r.root(row, n.gives)) {
		return false, nil
	}
	if !slices.ContainsFunc(n.tests, func(l link) bool { return l.from[0].node.gives == n.reads }) {
		if holds, err := r.holds(n, n.gives, row); !holds {
			return false, err
		}
	}
	*out = Row{}
	for i, piece := range NewRows(*next-first, len(n.links)) {
		keep, err := r.read(n, first+i, piece.Values)
		if err != nil {
			return false, err
		}
		if keep {
			out.Pieces = append(out.Pieces, piece.Values)
		}
	}
	if all := *next - first; n.when == nil && len(out.Pieces) < all {
		out.Notes = []Note{{Kind: Truncated, Message: fmt.Sprintf("%d of %d pieces have no value, and are left out", all-len(out.Pieces), all)}}
	}
	return true, nil
}

// holds evaluates a step's condition for one row.
func (r *run) holds(n *node, level *node, row int) (bool, error) {
	if n.when == nil {
		return true, nil
	}
	values := make([]tensor.Tensor, len(n.tests))
	for i := range values {
		values[i] = r.value(&n.tests[i], level, row)
	}
	result, err := n.when.Eval(values)
	if err != nil && !errors.Is(err, formula.ErrAbsent) {
		return false, Errorf(Invalid, "when: %w", err)
	}
	return result == true, nil
}
