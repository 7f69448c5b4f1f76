package waitlist

import (
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag/internal/fair"
)

// Counter is the bound of a List without its order, for rows that wait in several places under one limit.
// It is safe for concurrent use.
type Counter struct {
	rows [fair.Classes]atomic.Int64 // by the size of their requests
}

// Enter counts a request's rows, or refuses them as List.Admit does if limit rows of requests that are no larger are
// already counted. Unless it fails, Leave must follow.
func (c *Counter) Enter(rows, limit int, admitted bool) error {
	class := fair.Class(rows)
	before := int(c.rows[class].Add(int64(rows))) - rows
	for smaller := range class {
		before += int(c.rows[smaller].Load())
	}
	if before >= limit && !admitted {
		c.Leave(rows)
		return errFull(before, "rows")
	}
	return nil
}

// Leave stops counting all rows of a request that has entered.
func (c *Counter) Leave(rows int) { c.LeaveSome(rows, rows) }

// LeaveSome stops counting some of a request's rows, of which it had a total.
func (c *Counter) LeaveSome(rows, total int) { c.rows[fair.Class(total)].Add(-int64(rows)) }
