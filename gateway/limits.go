package gateway

import (
	"time"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
)

// Limits bound what callers may ask.
type Limits struct {
	// BodyBytes bounds a request as it arrives. Its inputs may be twice that once a lone value is repeated for each row.
	BodyBytes int
	// TextBytes bounds each string.
	TextBytes int
	Rows      int
	// Requests is how many may be under way at once, and ActiveRows and ActiveBytes are what they may have together.
	Requests, ActiveRows, ActiveBytes int
	// Timeout ends a request that has not set a shorter one.
	Timeout time.Duration
}

// DefaultLimits returns the limits of a server with no flags.
func DefaultLimits() Limits {
	return Limits{
		BodyBytes: 32 << 20, TextBytes: 1 << 20, Rows: 4096, Timeout: 5 * time.Minute,
		Requests: 1024, ActiveRows: 65536, ActiveBytes: 256 << 20,
	}
}

// Check refuses rows that are past the limits.
func (l Limits) Check(e *endpoint.Endpoint, rows []dag.Row) error {
	switch {
	case len(rows) == 0:
		return dag.Errorf(dag.Invalid, "the request has no rows")
	case len(rows) > l.Rows:
		return dag.Errorf(dag.TooLarge, "the request has %d rows, and the limit is %d", len(rows), l.Rows)
	}
	total := 0
	for i, row := range rows {
		for port, value := range row.Values {
			total += value.Size()
			if total > 2*l.BodyBytes {
				return dag.Errorf(dag.TooLarge, "the inputs of all rows together pass the limit of %d bytes", 2*l.BodyBytes)
			}
			if longest := e.Codec.LongestText(value); longest > l.TextBytes {
				return &dag.RowError{Row: i, Err: dag.Errorf(dag.TooLarge,
					"input %q has a text of %d bytes, and the limit is %d", e.Plan.Inputs()[port].Name, longest, l.TextBytes)}
			}
		}
	}
	return nil
}
