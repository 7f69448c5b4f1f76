package dag

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/tutti-gateway/tutti/tensor"
)

var errDiverged = errors.New("what was streamed is not the start of the answer, which is a bug")

// rowPort names one output of one row.
type rowPort struct{ row, port int }

// Stream runs a request that has an Emit, and then emits whatever the step has not. So the chunks of each row that
// does not fail join to exactly its answer, whether or not the step streams. Emit gets one call at a time.
func Stream(ctx context.Context, step Step, req *Request) ([]Row, error) {
	var mu sync.Mutex
	sent := sentChunks{}
	inner := *req
	inner.Emit = func(row int, values []tensor.Tensor) error {
		mu.Lock()
		defer mu.Unlock()
		sent.add(row, values)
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
		rest, consistent := sent.remainder(i, row.Values)
		if !consistent && !req.ChunksOnly {
			return nil, &RowError{Row: i, Err: errDiverged}
		}
		if !slices.ContainsFunc(rest, func(t tensor.Tensor) bool { return !t.Absent() }) {
			continue
		}
		if err := req.Emit(i, rest); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// sentChunks remembers what a step has emitted.
type sentChunks map[rowPort]*chunkDigest

func (s sentChunks) add(row int, values []tensor.Tensor) {
	for port, value := range values {
		if value.Absent() {
			continue
		}
		key := rowPort{row, port}
		if s[key] == nil {
			s[key] = new(chunkDigest)
		}
		s[key].add(value)
	}
}

// remainder returns the part of a row's answer that has not been emitted, and whether each output starts with its chunks.
func (s sentChunks) remainder(row int, answer []tensor.Tensor) (rest []tensor.Tensor, consistent bool) {
	rest = slices.Clone(answer)
	consistent = true
	for port, whole := range answer {
		if chunks := s[rowPort{row, port}]; chunks != nil {
			var ok bool
			rest[port], ok = chunks.remainder(whole)
			consistent = consistent && ok
		}
	}
	return rest, consistent
}

// A chunkDigest stands for the chunks of one output, in a size that does not grow with them.
type chunkDigest struct {
	content maphash.Hash
	bytes   int  // the total size of the chunks' strings
	length  int  // the total length of the chunks' first axes
	isList  bool // some chunk was not one string
}

func (d *chunkDigest) add(chunk tensor.Tensor) {
	d.isList = d.isList || !isOneString(chunk)
	if chunk.Rank() > 0 {
		d.length += chunk.Dim(0)
	}
	if !chunk.DType().IsText() {
		_, _ = d.content.Write(chunk.Raw()) // it never fails
		return
	}
	for _, text := range tensor.Values[string](chunk) {
		size, _ := d.content.WriteString(text)
		d.bytes += size
	}
}

// remainder returns what follows the chunks in the whole, which is absent if nothing does. It reports whether the
// whole starts with them.
func (d *chunkDigest) remainder(whole tensor.Tensor) (rest tensor.Tensor, ok bool) {
	head := whole
	switch {
	case whole.Absent():
		return tensor.Tensor{}, false
	case isOneString(whole) && !d.isList:
		if text := tensor.Values[string](whole)[0]; d.bytes < len(text) {
			head = tensor.Scalar(text[:d.bytes])
			rest, _ = tensor.Scalar(text[d.bytes:]).As(whole.DType()).Reshape(whole.Shape()...) // both have one element
		}
	case whole.Rank() > 0 && d.length < whole.Dim(0):
		head = whole.Slice(0, 0, d.length)
		rest = whole.Slice(0, d.length, whole.Dim(0))
	}

	var ofHead chunkDigest
	ofHead.content.SetSeed(d.content.Seed())
	ofHead.add(head)
	if ofHead.content.Sum64() != d.content.Sum64() {
		return tensor.Tensor{}, false
	}
	return rest, true
}
