package waitlist

import "sync/atomic"

// Counter is the bound of a List without its order, for rows that wait in several places under one limit.
// It is safe for concurrent use.
type Counter struct {
	rows atomic.Int64
}

// Enter counts a request's rows, or refuses them as List.Admit does if limit rows are already counted.
// Unless it fails, Leave must follow.
func (c *Counter) Enter(rows, limit int, admitted bool) error {
	before := int(c.rows.Add(int64(rows))) - rows
	if before >= limit && !admitted {
		c.Leave(rows)
		return errFull(before, "rows")
	}
	return nil
}

// Leave stops counting rows that have entered.
func (c *Counter) Leave(rows int) { c.rows.Add(-int64(rows)) }
