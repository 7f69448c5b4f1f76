package cache

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// maxEntry is the largest row that is kept, in bytes.
	maxEntry = 8 << 20
	// entryWeight is the memory of an entry that holds nothing, with its place in the table.
	entryWeight = 400
)

// entry is one row's answer. It has its own memory, and not a slice of a batch's.
type entry struct {
	row     dag.Row
	written time.Time
	weight  atomic.Uint32
}

func (s *section) putInMemory(k key, e *entry) {
	if s.memory != nil {
		e.row.JSON = s.jsonWriter(k, e)
		s.memory.Set(k, e)
	}
}

// getFromMemory returns the entry that is in memory, unless it is known to be stale.
func (s *step) getFromMemory(k key) *entry {
	if s.memory == nil {
		return nil
	}
	e, _ := s.memory.GetIfPresent(k)
	if e == nil || s.drift.freshness(e.row) == stale {
		return nil
	}
	return e
}

// cloneRow returns a copy of a row whose lists the caller may change.
func cloneRow(row dag.Row) dag.Row {
	row.Values = slices.Clone(row.Values)
	row.Pieces = slices.Clone(row.Pieces)
	row.Notes = slices.Clone(row.Notes)
	for i, piece := range row.Pieces {
		row.Pieces[i] = slices.Clone(piece)
	}
	return row
}

// isOwnAnswer reports whether a row is the step's own answer, and not an error or what stood in for one.
func isOwnAnswer(row dag.Row) bool {
	standsIn := func(note dag.Note) bool { return note.Kind != dag.Truncated && !note.IsSketch() }
	return row.Err == nil && !slices.ContainsFunc(row.Notes, standsIn)
}

// keepWanted returns a row without the outputs that are not wanted, and the size of the rest.
func keepWanted(row dag.Row, wanted []bool) (_ dag.Row, size int) {
	row = cloneRow(row)
	for _, values := range append([][]tensor.Tensor{row.Values}, row.Pieces...) {
		for port, value := range values {
			if port < len(wanted) && wanted[port] {
				size += value.Size() + value.Rank()
			} else {
				values[port] = tensor.Tensor{}
			}
		}
	}
	return row, size
}

// fitsOutputs reports whether a row from Redis has what a step's ports promise.
func fitsOutputs(row dag.Row, signature *dag.Signature) bool {
	lists := row.Pieces
	if signature.Flow != dag.FanOut {
		lists = [][]tensor.Tensor{row.Values}
	}
	return !slices.ContainsFunc(lists, func(values []tensor.Tensor) bool {
		return !slices.EqualFunc(values, signature.Outputs, fitsPort)
	})
}

func fitsPort(t tensor.Tensor, port dag.Port) bool {
	if port.Loose && !t.DType().IsText() {
		port.Type.DType = t.DType()
	}
	return t.Absent() || port.Type.Holds(t)
}
