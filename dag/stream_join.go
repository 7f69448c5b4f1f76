package dag

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/tensor"
)

// Join returns the whole of one output's chunks. Those that are one string each become one string, and any others
// follow each other along the first axis. Absent chunks are left out.
func Join(chunks ...tensor.Tensor) (tensor.Tensor, error) {
	chunks = slices.DeleteFunc(slices.Clone(chunks), tensor.Tensor.Absent)
	switch {
	case len(chunks) == 0:
		return tensor.Tensor{}, nil
	case len(chunks) == 1:
		return chunks[0], nil
	case !slices.ContainsFunc(chunks, func(t tensor.Tensor) bool { return !isOneString(t) }):
		var text strings.Builder
		for _, chunk := range chunks {
			text.WriteString(tensor.Values[string](chunk)[0])
		}
		return tensor.Scalar(text.String()).As(chunks[0].DType()).Reshape(chunks[0].Shape()...)
	case chunks[0].Rank() == 0:
		return tensor.Tensor{}, fmt.Errorf("%d values of %s do not join to one: ask for a stream", len(chunks), chunks[0])
	}
	return tensor.Concat(0, chunks...)
}

func isOneString(t tensor.Tensor) bool { return t.DType().IsText() && t.Len() == 1 }

// Collector takes the responses of a step with Traits.Decoupled. It emits each, and keeps it if the whole is needed.
// It serves one goroutine.
type Collector struct {
	req       *Request
	responses map[rowPort][]tensor.Tensor
}

// NewCollector returns a collector for one call.
func NewCollector(req *Request) *Collector {
	return &Collector{req: req, responses: map[rowPort][]tensor.Tensor{}}
}

// Add takes one response for a row. Its error ends the call.
func (c *Collector) Add(row int, values []tensor.Tensor) error {
	for port, value := range values {
		if c.req.ChunksOnly || value.Absent() {
			continue
		}
		// A model may send responses without end. Each is kept, and later copied into the whole.
		if err := c.req.Charge(2 * (value.Footprint() + tensorOverhead)); err != nil {
			return err
		}
		key := rowPort{row, port}
		c.responses[key] = append(c.responses[key], value)
	}
	if c.req.Emit == nil {
		return nil
	}
	return c.req.Emit(row, values)
}

// Row returns the joined responses of a row.
func (c *Collector) Row(row int) Row {
	joined := Row{Values: make([]tensor.Tensor, len(c.req.Outputs))}
	for port := range joined.Values {
		var err error
		joined.Values[port], err = Join(c.responses[rowPort{row, port}]...)
		if err != nil {
			return Row{Err: Errorf(Invalid, "its responses differ too much to be one answer: %w", err)}
		}
	}
	return joined
}
