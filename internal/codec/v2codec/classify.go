package v2codec

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/tensor"
)

// Classify returns the k highest elements of t as "SCORE:INDEX" or "SCORE:INDEX:LABEL", highest first, with NaN last.
// If batched, each row of the first axis is ranked alone and the shape is [rows, k]. Otherwise it is [k].
func Classify(t tensor.Tensor, k int, batched bool, labels []string) (tensor.Tensor, error) {
	lacksRows := batched && t.Rank() == 0
	if !tensor.AnyNumber.Accepts(t.DType()) || k < 1 || lacksRows {
		return tensor.Tensor{}, invalidf("classification needs rows of numbers and a count above 0, but got %s and %d", t, k)
	}
	rows := 1
	if batched {
		rows = t.Dim(0)
	}
	width := t.Len() / max(rows, 1)
	k = min(k, width)
	if err := newBudget(0).spend(tensor.Bytes, 2*rows*k); err != nil {
		return tensor.Tensor{}, err
	}

	var texts []string
	switch {
	case t.DType().IsFloat():
		texts = topClasses(t.Float64s(), width, k, labels, func(f float64) string { return strconv.FormatFloat(f, 'f', 6, 64) })
	case t.DType() == tensor.Uint64:
		texts = topClasses(tensor.Values[uint64](t), width, k, labels, func(n uint64) string { return strconv.FormatUint(n, 10) })
	default:
		texts = topClasses(t.Int64s(), width, k, labels, func(n int64) string { return strconv.FormatInt(n, 10) })
	}
	if batched {
		return tensor.New(texts, rows, k).As(tensor.Bytes), nil
	}
	return tensor.Vector(texts).As(tensor.Bytes), nil
}

// topClasses returns the k highest of each row of width scores, as Classify writes them. A tie goes to the lower index.
func topClasses[T cmp.Ordered](scores []T, width, k int, labels []string, format func(T) string) (texts []string) {
	order := make([]int, width)
	for row := range slices.Chunk(scores, max(width, 1)) {
		for i := range order {
			order[i] = i
		}
		slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(row[b], row[a]), a-b) })
		for _, i := range order[:k] {
			text := format(row[i]) + ":" + strconv.Itoa(i)
			if i < len(labels) && labels[i] != "" {
				text += ":" + labels[i]
			}
			texts = append(texts, text)
		}
	}
	return texts
}
