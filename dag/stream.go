package dag

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync"

	"github.com/tutti-gateway/tutti/tensor"
)

func isText(t tensor.Tensor) bool { return t.DType().IsText() && t.Len() == 1 }

// Join returns the whole of one output's pieces. Those that are one string each become one string, and any others
// follow each other along the first axis. Absent pieces are left out.
func Join(pieces ...tensor.Tensor) (tensor.Tensor, error) {
	pieces = slices.DeleteFunc(slices.Clone(pieces), tensor.Tensor.Absent)
	switch {
	case len(pieces) == 0:
		return tensor.Tensor{}, nil
	case len(pieces) == 1:
		return pieces[0], nil
	case !slices.ContainsFunc(pieces, func(t tensor.Tensor) bool { return !isText(t) }):
		var text strings.Builder
		for _, piece := range pieces {
			text.WriteString(tensor.Values[string](piece)[0])
		}
		return tensor.Scalar(text.String()).As(pieces[0].DType()).Reshape(pieces[0].Shape()...)
	case pieces[0].Rank() == 0:
		return tensor.Tensor{}, fmt.Errorf("%d values of %s do not join to one: ask for a stream", len(pieces), pieces[0])
	}
	return tensor.Concat(0, pieces...)
}

// Collector is for a step that has Responses. It passes each on, and keeps it if the whole is needed.
type Collector struct {
	req    *Request
	pieces map[[2]int][]tensor.Tensor // by row and port
	size   int
}

// maxCollected bounds the responses of one call that are kept, in bytes. A model may send them without end.
const maxCollected = 256 << 20

// NewCollector returns one for a call, which serves one goroutine.
func NewCollector(req *Request) *Collector {
	return &Collector{req: req, pieces: map[[2]int][]tensor.Tensor{}}
}

// Add takes one response for a row. Its error ends the call.
func (c *Collector) Add(row int, values []tensor.Tensor) error {
	for port, value := range values {
		if c.req.ChunksOnly || value.Absent() {
			continue
		}
		const overhead = 128
		c.size += value.Size() + overhead
		if c.size > maxCollected {
			return Errorf(TooLarge, "its responses together pass the limit of %d bytes", maxCollected)
		}
		c.pieces[[2]int{row, port}] = append(c.pieces[[2]int{row, port}], value)
	}
	if c.req.Emit == nil {
		return nil
	}
	return c.req.Emit(row, values)
}

// Row returns the joined responses of a row.
func (c *Collector) Row(row int) Row {
	out := Row{Values: make([]tensor.Tensor, len(c.req.Outputs))}
	for port := range out.Values {
		var err error
		out.Values[port], err = Join(c.pieces[[2]int{row, port}]...)
		if err != nil {
			return Row{Err: Errorf(Invalid, "its responses differ too much to be one answer: %w", err)}
		}
	}
	return out
}

// Stream runs a request that has an Emit, and then emits whatever the step has not. So the pieces of each row that
// does not fail join to exactly its answer, whether or not the step streams. Emit gets one call at a time.
func Stream(ctx context.Context, step Step, req *Request) ([]Row, error) {
	var mu sync.Mutex
	sent := map[[2]int]*trail{}
	inner := *req // by row and port
	inner.Emit = func(row int, values []tensor.Tensor) error {
		mu.Lock()
		defer mu.Unlock()
		for port, value := range values {
			if key := [2]int{row, port}; !value.Absent() {
				if sent[key] == nil {
					sent[key] = new(trail)
				}
				sent[key].add(value)
			}
		}
		return req.Emit(row, values)
	}
	rows, err := step.Run(ctx, &inner)
	if err != nil {
		return nil, err
	}
	for i, row := range rows {
		if row.Err != nil {
			continue
		}
		rest := slices.Clone(row.Values)
		for port, whole := range row.Values {
			if pieces := sent[[2]int{i, port}]; pieces != nil {
				var follows bool
				rest[port], follows = pieces.remainder(whole)
				if !follows && !req.ChunksOnly {
					return nil, &RowError{i, errDiverged}
				}
			}
		}
		if slices.ContainsFunc(rest, func(t tensor.Tensor) bool { return !t.Absent() }) {
			if err := req.Emit(i, rest); err != nil {
				return nil, err
			}
		}
	}
	return rows, nil
}

var errDiverged = errors.New("what was streamed is not the start of the answer, which is a bug")

// A trail stands for the pieces of one output, in a size that does not grow with them.
type trail struct {
	content maphash.Hash
	bytes   int  // of their strings
	length  int  // along their first axes
	list    bool // some piece was not one string
}

func (t *trail) add(piece tensor.Tensor) {
	t.list = t.list || !isText(piece)
	if piece.Rank() > 0 {
		t.length += piece.Dim(0)
	}
	if !piece.DType().IsText() {
		_, _ = t.content.Write(piece.Raw()) // it never fails
		return
	}
	for _, text := range tensor.Values[string](piece) {
		size, _ := t.content.WriteString(text)
		t.bytes += size
	}
}

// remainder returns what follows the pieces in the whole, which is absent if nothing does. It reports whether the
// whole starts with them.
func (t *trail) remainder(whole tensor.Tensor) (rest tensor.Tensor, ok bool) {
	head := whole
	switch {
	case whole.Absent():
		return rest, false
	case isText(whole) && !t.list:
		if text := tensor.Values[string](whole)[0]; t.bytes < len(text) {
			head = tensor.Scalar(text[:t.bytes])
			rest, _ = tensor.Scalar(text[t.bytes:]).As(whole.DType()).Reshape(whole.Shape()...) // both have one element
		}
	case whole.Rank() > 0 && t.length < whole.Dim(0):
		head = whole.Slice(0, 0, t.length)
		rest = whole.Slice(0, t.length, whole.Dim(0))
	}
	var start trail
	start.content.SetSeed(t.content.Seed())
	start.add(head)
	if start.content.Sum64() != t.content.Sum64() {
		return tensor.Tensor{}, false
	}
	return rest, true
}
