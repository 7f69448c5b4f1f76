package text

import (
	"slices"
	"sort"

	"github.com/tutti-gateway/tutti/tensor"
)

// markBuilder collects the marks of a text that is being built. A nil markBuilder does nothing, for a text that needs none.
type markBuilder struct{ marks tensor.Marks }

// derivedMarks returns a builder for a text that is made from one with the given marks, or nil if source is nil.
func derivedMarks(source *tensor.Marks) *markBuilder {
	if source == nil {
		return nil
	}
	m := &markBuilder{}
	m.addLost(source)
	return m
}

// addOwn marks size bytes of the new text, starting at the offset at, as a template's own.
func (m *markBuilder) addOwn(at, size int) {
	if m != nil && size > 0 {
		m.marks.Own = append(m.marks.Own, [2]int{at, at + size})
	}
}

// addCopy carries over the marks of the bytes [start, end) of a source text, which are copied to the offset at.
func (m *markBuilder) addCopy(at int, source *tensor.Marks, start, end int) {
	if m == nil || source == nil {
		return
	}
	first := sort.Search(len(source.Own), func(i int) bool { return source.Own[i][1] > start })
	for _, own := range source.Own[first:] {
		if own[0] >= end {
			return
		}
		from := max(own[0], start)
		m.addOwn(at+from-start, min(own[1], end)-from)
	}
}

// addLost carries over the lost parts of a source text that goes into the new one.
func (m *markBuilder) addLost(source *tensor.Marks) {
	if m == nil || source == nil {
		return
	}
	for _, part := range source.Lost {
		if !slices.Contains(m.marks.Lost, part) {
			m.marks.Lost = append(m.marks.Lost, part)
			m.marks.LostAt = source.LostAt
		}
	}
}

// scalar returns the finished text with its marks.
func (m *markBuilder) scalar(text string) tensor.Tensor {
	if m == nil {
		return tensor.Scalar(text)
	}
	return tensor.Scalar(text).WithMarks(&m.marks)
}
