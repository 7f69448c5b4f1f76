package dag

import (
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// prepare fills a call with the rows that reach its step: those that have not failed, have every required input
// and meet the condition. It returns the errors of rows that cannot be given to the step, by their place in the span.
func (r *run) prepare(n *node, c *stepCall) (refused map[int]error) {
	ports := len(n.links)
	if n.Flow == Gather {
		ports = 0
	}
	c.Rows = NewRows(c.size, ports)
	kept := 0
	nextPiece := 0
	for i := range c.size {
		var keep bool
		var err error
		if n.Flow == Gather {
			keep, err = r.readPieces(n, i, &nextPiece, &c.Rows[kept])
		} else {
			keep, err = r.readRow(n, c.from+i, c.Rows[kept].Values)
		}
		if err != nil {
			if refused == nil {
				refused = map[int]error{}
			}
			refused[i] = err
		}
		c.recordOrigin(i, keep)
		if keep {
			kept++
		}
	}
	c.Rows = c.Rows[:kept]
	return refused
}

// recordOrigin is told, for each place of the span in order, whether the call has its row. It allocates only once a row
// is left out.
func (c *stepCall) recordOrigin(place int, kept bool) {
	if kept && c.origins != nil {
		c.origins = append(c.origins, place)
	} else if !kept && c.origins == nil {
		c.origins = make([]int, place, c.size)
		for earlier := range c.origins {
			c.origins[earlier] = earlier
		}
	}
}

// readRow puts the inputs of one row in values, and reports whether the step is to run on it.
func (r *run) readRow(n *node, row int, values []tensor.Tensor) (bool, error) {
	if r.hasFailed(r.sliceRow(row, n.inputLevel)) {
		return false, nil
	}
	for port := range n.links {
		values[port] = r.value(&n.links[port], n.inputLevel, row)
		if values[port].Absent() && !n.Inputs[port].Optional {
			return false, nil
		}
	}
	if holds, err := r.conditionHolds(n, n.inputLevel, row); !holds {
		return false, err
	}
	for port, value := range values {
		if in := &n.Inputs[port]; n.links[port].checkValues && !value.Absent() && !in.Type.Holds(value) {
			return false, errWrongType(in, value)
		}
	}
	return true, nil
}

// readPieces is readRow for a Gather step: it puts the pieces of one row in out. They start at *next, which is moved
// past them. A condition on the pieces chooses among them, and a condition on the row skips the row.
func (r *run) readPieces(n *node, row int, next *int, out *Row) (bool, error) {
	source := &r.results[n.inputLevel.id]
	first := *next
	for *next < len(source.parents) && source.parents[*next] == row {
		*next++
	}
	if !source.ran[row] || r.hasFailed(r.sliceRow(row, n.outputLevel)) {
		return false, nil
	}
	readsPieces := func(l link) bool { return l.from[0].node.outputLevel == n.inputLevel }
	if !slices.ContainsFunc(n.whenLinks, readsPieces) {
		if holds, err := r.conditionHolds(n, n.outputLevel, row); !holds {
			return false, err
		}
	}

	*out = Row{}
	count := *next - first
	for i, piece := range NewRows(count, len(n.links)) {
		keep, err := r.readRow(n, first+i, piece.Values)
		if err != nil {
			return false, err
		}
		if keep {
			out.Pieces = append(out.Pieces, piece.Values)
		}
	}
	if n.when == nil && len(out.Pieces) < count {
		message := fmt.Sprintf("%d of %d pieces have no value, and are left out", count-len(out.Pieces), count)
		out.Notes = []Note{{Kind: Truncated, Message: message}}
	}
	return true, nil
}

// conditionHolds evaluates a step's condition for one row.
func (r *run) conditionHolds(n, level *node, row int) (bool, error) {
	if n.when == nil {
		return true, nil
	}
	values := make([]tensor.Tensor, len(n.whenLinks))
	for i := range values {
		values[i] = r.value(&n.whenLinks[i], level, row)
	}
	return n.evalCondition(r.ctx, r.req, values)
}
