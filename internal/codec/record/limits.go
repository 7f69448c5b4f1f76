package record

import (
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// The limits on a record that is read.
const (
	maxDepth  = 64      // of lists and records in each other
	maxKeys   = 4096    // of one record
	maxValues = 1 << 20 // in all, where a list of numbers, or a rectangle of those, counts as one
	maxPixels = 4 * pixels.DefaultMaxPixels
)

var (
	errDeep   = dag.Errorf(dag.TooLarge, "lists and records nest deeper than the limit of %d", maxDepth)
	errKeys   = dag.Errorf(dag.TooLarge, "a record has more keys than the limit of %d", maxKeys)
	errValues = dag.Errorf(dag.TooLarge, "the record has more values than the limit of %d: send them as an array", maxValues)
)

// budget counts the values and pixels that a reader has made of one record, against the limits.
type budget struct{ values, pixels int }

// countValue counts one more value, which lies in depth lists and records.
func (b *budget) countValue(depth int) error {
	b.values++
	switch {
	case depth > maxDepth:
		return errDeep
	case b.values > maxValues:
		return errValues
	}
	return nil
}

// countEmptyRows counts the rows of an array that has no elements, since its sender has paid no bytes for them.
func (b *budget) countEmptyRows(shape []int) error {
	empty := slices.Index(shape, 0)
	if empty < 0 {
		return nil
	}
	rows, _ := tensor.Count(shape[:empty]) // a shape that is not valid is refused later
	b.values += rows
	if b.values > maxValues {
		return dag.Errorf(dag.TooLarge, "with the empty rows of an array of shape %v, the record passes the limit of %d values",
			shape, maxValues)
	}
	return nil
}

// LongestText returns the bytes of the longest string in a value, however deep it lies.
func LongestText(value any) (longest int) {
	switch v := value.(type) {
	case string:
		return len(v)
	case List:
		for _, item := range v.items {
			longest = max(longest, LongestText(item))
		}
	case Record:
		for _, fields := range [][]Field{v.fields, v.meta} {
			for _, field := range fields {
				longest = max(longest, LongestText(field.Value))
			}
		}
	}
	return longest
}

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }

// inOuterKey is inKey for the outermost record, and leaves the error as it is at any other depth.
func inOuterKey(key string, depth int, err error) error {
	if depth > 0 {
		return err
	}
	return inKey(key, err)
}

// inKey names the key under which an error arose.
func inKey(key string, err error) error {
	return dag.Errorf(dag.CodeOf(err), "key %.60q: %w", key, err)
}
