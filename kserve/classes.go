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

// Classes reads an output that was asked for with Output.Classes, and returns a list for each row.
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
			class, ok := parseClass(text)
			if !ok {
				return nil, invalidf("element %d of row %d is not SCORE:INDEX or SCORE:INDEX:LABEL", i, r)
			}
			rows[r] = append(rows[r], class)
		}
	}
	return rows, nil
}

func parseClass(text string) (_ Class, ok bool) {
	scoreText, rest, _ := strings.Cut(text, ":")
	indexText, label, _ := strings.Cut(rest, ":")
	score, scoreErr := strconv.ParseFloat(strings.Replace(scoreText, "-nan", "nan", 1), 64) // C writes a sign that Go refuses
	index, indexErr := strconv.Atoi(indexText)
	return Class{Score: score, Index: index, Label: label}, scoreErr == nil && indexErr == nil && index >= 0
}
