package tensor

import (
	"fmt"
	"unsafe"
)

// Marks say which parts of a text a template wrote itself. The rest was filled in, and may be a caller's.
// Tokenizers take control tokens only from the template's own parts. Marks are immutable.
type Marks struct {
	// Own lists the template's parts in order, each as a half-open range of byte offsets.
	Own [][2]int
	// Lost lists the parts of a template that passed through a step which does not keep marks. Such parts may be
	// anywhere in the text, or nowhere. LostAt names that step.
	Lost   []string
	LostAt string
}

// WithMarks returns a tensor of text with marks for each element, which are nil for one that no template made.
// Marks stay with their elements through Reshape, Index, Slice, Concat and Stack. Equal ignores them.
func (t Tensor) WithMarks(marks ...*Marks) Tensor {
	if !t.dtype.IsText() || len(marks) != t.count {
		panic(fmt.Sprintf("tensor: %d marks for %s", len(marks), t))
	}
	t.marks = nil
	if t.count > 0 {
		t.marks = &marks[0]
	}
	return t
}

// Marked reports whether some element may have marks.
func (t Tensor) Marked() bool { return t.marks != nil }

// Marks returns the marks of an element, or nil if no template made it.
func (t Tensor) Marks(i int) *Marks {
	if t.marks == nil {
		return nil
	}
	return t.allMarks()[i]
}

// allMarks returns the marks of each element. The tensor must be marked.
func (t Tensor) allMarks() []*Marks { return unsafe.Slice(t.marks, t.count) }
