package passes

import (
	"cmp"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// A size is that of an axis, as a product of the number of texts, the number of tokens and a factor.
// The zero value stands for a size that is not known.
type size struct {
	texts, tokens int // the powers of those numbers
	// grouping says which texts and tokens are meant. It is nil in a constant.
	grouping *value
	factor   int64
	known    bool
}

func numberOfTexts(grouping *value) size {
	return size{texts: 1, grouping: grouping, factor: 1, known: true}
}

func numberOfTokens(grouping *value) size {
	return size{tokens: 1, grouping: grouping, factor: 1, known: true}
}

// maxSizes is the most elements of a vector that is taken for a shape.
const maxSizes = 8

func constantSize(n int64) size { return size{factor: n, known: true} }

func (s size) isConstant() bool { return s == constantSize(s.factor) }

// isFixed leaves out the 0 and the -1 with which a Reshape stands for other sizes.
func (s size) isFixed() bool { return s.isConstant() && s.factor > 0 }

func (s size) times(other size) size {
	agree := s.isConstant() || other.isConstant() || s.grouping == other.grouping
	return size{
		texts:    s.texts + other.texts,
		tokens:   s.tokens + other.tokens,
		grouping: cmp.Or(s.grouping, other.grouping),
		factor:   s.factor * other.factor,
		known:    s.known && other.known && agree,
	}
}

// sizesOf returns the elements of a value that is a shape or a part of one, and otherwise nil.
func (r *recognizer) sizesOf(v *value) (sizes []size) {
	if !v.isConstant() {
		return r.sizes[v]
	}
	for _, n := range r.smallInts(v) {
		sizes = append(sizes, constantSize(n))
	}
	return sizes
}

// smallInts returns the elements of a short constant of int64, and otherwise nil.
func (r *recognizer) smallInts(v *value) []int64 {
	if !v.isConstant() || v.size > maxSizes {
		return nil
	}
	return v.ints()
}

// recognizeSizes follows the operators with which exporters build the shape for a Reshape.
func (r *recognizer) recognizeSizes(n *node, result *value) {
	first := r.sizesOf(n.input(0))
	switch n.operator {
	case "Shape":
		r.sizes[result] = cut(r.shapeOf(n.input(0)), n.attribute("start", 0), n.attribute("end", maxSizes))
	case "Unsqueeze", "Squeeze", "Reshape", "Identity":
		r.sizes[result] = first
	case "Cast":
		if n.attribute("to", 0) == int64(onnxir.Int64) {
			r.sizes[result] = first
		}
	case "Gather":
		if index := r.smallInts(n.input(1)); len(index) == 1 {
			from := cut(first, index[0], maxSizes)
			r.sizes[result] = from[:min(1, len(from))]
		}
	case "Slice":
		from := r.smallInts(n.input(1))
		to := r.smallInts(n.input(2))
		isDense := n.input(4).name == "" || slices.Equal(r.smallInts(n.input(4)), []int64{1})
		if len(from) == 1 && len(to) == 1 && isDense {
			r.sizes[result] = cut(first, from[0], to[0])
		}
	case "Concat":
		r.sizes[result] = r.joinSizes(n.inputs)
	}
}

func (r *recognizer) joinSizes(parts []*value) (sizes []size) {
	for _, part := range parts {
		more := r.sizesOf(part)
		if len(more) == 0 || len(sizes) > maxSizes {
			return nil
		}
		sizes = append(sizes, more...)
	}
	return sizes
}

// shapeOf returns the sizes of a view. Any other value is taken to begin with the texts and the tokens of its grouping, as
// both a transformer's inputs and its states do. The check at load time holds the model to that.
func (r *recognizer) shapeOf(v *value) []size {
	if view, ok := r.views[v]; ok {
		return view.shape()
	}
	shape := make([]size, maxSizes)
	shape[0] = numberOfTexts(r.groupings[v])
	shape[1] = numberOfTokens(r.groupings[v])
	if v.rank >= 0 && v.rank < maxSizes {
		return shape[:v.rank]
	}
	return shape
}

// cut slices as ONNX does: a negative index counts from the end, and one that is out of range is clamped.
func cut(sizes []size, from, to int64) []size {
	place := func(index int64) int64 {
		if index < 0 {
			index += int64(len(sizes))
		}
		return max(0, min(index, int64(len(sizes))))
	}
	return sizes[place(from):max(place(from), place(to))]
}
