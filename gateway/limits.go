package gateway

import (
	"time"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
)

// Limits bound what callers may ask.
type Limits struct {
	// BodyBytes bounds a request as it arrives. The decoded inputs may be twice as large, since a lone value is
	// repeated for each row.
	BodyBytes int
	// TextBytes bounds each string.
	TextBytes int
	// Rows bounds the rows of one request.
	Rows int
	// Requests bounds the requests that are under way at once.
	Requests int
	// ActiveRows bounds the rows of those requests together.
	ActiveRows int
	// ActiveBytes, if not 0, bounds their bodies together, more tightly than Memory does.
	ActiveBytes int
	// Memory is the bytes that the process keeps within. 0 stands for the container's limit, or else the machine's memory.
	Memory int64
	// Timeout ends a request that has not set a shorter one.
	Timeout time.Duration
}

// DefaultLimits returns the limits of a server with no flags.
func DefaultLimits() Limits {
	return Limits{
		BodyBytes:  32 << 20,
		TextBytes:  1 << 20,
		Rows:       4096,
		Requests:   1024,
		ActiveRows: 65536,
		Timeout:    5 * time.Minute,
	}
}

// Check refuses a request that has no rows, or whose rows are past the limits on one request.
func (l Limits) Check(e *endpoint.Endpoint, rows []dag.Row) error {
	if len(rows) == 0 {
		return dag.Errorf(dag.Invalid, "the request has no rows")
	}
	if len(rows) > l.Rows {
		return dag.Errorf(dag.TooLarge, "the request has %d rows, and the limit is %d", len(rows), l.Rows)
	}

	maxBytes := 2 * l.BodyBytes
	totalBytes := 0
	for i, row := range rows {
		for port, value := range row.Values {
			totalBytes += value.Size()
			if totalBytes > maxBytes {
				return dag.Errorf(dag.TooLarge, "the inputs of all rows together pass the limit of %d bytes", maxBytes)
			}
			if longest := e.Codec.LongestText(value); longest > l.TextBytes {
				name := e.Plan.Inputs()[port].Name
				err := dag.Errorf(dag.TooLarge, "input %q has a text of %d bytes, and the limit is %d", name, longest, l.TextBytes)
				return &dag.RowError{Row: i, Err: err}
			}
		}
	}
	return nil
}
