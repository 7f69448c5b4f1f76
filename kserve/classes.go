package kserve

import (
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/tensor"
)

// A Class is one element of an output that was asked for with Output.Classes.
type Class struct {
	Score float64
	Index int
	Label string // empty if the model has none
}

// Classes reads such an output, with a list for each row.
func Classes(t tensor.Tensor) ([][]Class, error) {
	if !t.DType().IsText() || t.Rank() < 1 || t.Rank() > 2 {
		return nil, invalidf("classes are BYTES with one or two axes, but got %s", t)
	}
	parts := []tensor.Tensor{t}
	if t.Rank() == 2 {
		parts = t.Split()
	}
	rows := make([][]Class, len(parts))
	for r, part := range parts {
		for i, text := range tensor.Values[string](part) {
			score, rest, _ := strings.Cut(text, ":")
			index, label, _ := strings.Cut(rest, ":")
			f, badScore := strconv.ParseFloat(strings.Replace(score, "-nan", "nan", 1), 64)
			n, badIndex := strconv.Atoi(index)
			if badScore != nil || badIndex != nil || n < 0 {
				return nil, invalidf("element %d of row %d is not SCORE:INDEX or SCORE:INDEX:LABEL", i, r)
			}
			rows[r] = append(rows[r], Class{Score: f, Index: n, Label: label})
		}
	}
	return rows, nil
}
