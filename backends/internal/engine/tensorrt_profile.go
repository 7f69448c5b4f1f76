package engine

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// The sizes that an engine is tuned for, where its bounds allow them.
const (
	usualRows = 32
	usualSize = 128
)

// tensorRTKeys are all that a step tells TensorRT. They are zero for any other device.
type tensorRTKeys struct {
	TensorRT
	inputs             []batch.Tensor // those that the model is given
	maxRows, maxTokens int
}

// A profile is the shapes that an engine takes and the one that it is tuned for, each spelled "a:1x8,b:1".
// Without one, ONNX Runtime builds an engine at the first call, and again at each shape outside those that it has seen.
type profile struct {
	least, usual, most string
	rows               int // the most in a batch, or 0 if no axis counts them
}

// A shapeRange is the least, the usual and the largest shape of one input.
type shapeRange struct {
	least, usual, most []int
}

func isBatchAxis(index int, axis batch.Axis) bool {
	return index == 0 && isVariable(axis) && strings.Contains(strings.ToLower(axis.Name), "batch")
}

func isVariable(axis batch.Axis) bool { return axis.Size == tensor.Variable }

// profile returns none unless every variable axis has a bound, in the step's inputs and in those that Go adds.
func (k tensorRTKeys) profile(added []batch.Tensor) profile {
	if k.inputs == nil {
		return profile{}
	}
	var least, usual, most []string
	rows := 0
	for _, input := range slices.Concat(k.inputs, added) {
		shapes := k.shapeRange(input)
		if input.AnyRank || slices.Contains(shapes.most, 0) {
			return profile{}
		}
		if !slices.ContainsFunc(input.Axes, isVariable) {
			continue
		}
		if strings.ContainsAny(input.Name, ":,") { // which a profile cannot spell
			return profile{}
		}
		if isBatchAxis(0, input.Axes[0]) {
			rows = shapes.most[0]
		}
		least = append(least, spellShape(input.Name, shapes.least))
		usual = append(usual, spellShape(input.Name, shapes.usual))
		most = append(most, spellShape(input.Name, shapes.most))
	}
	return profile{
		least: strings.Join(least, ","),
		usual: strings.Join(usual, ","),
		most:  strings.Join(most, ","),
		rows:  rows,
	}
}

// shapeRange gives an axis without a bound the largest size 0.
func (k tensorRTKeys) shapeRange(input batch.Tensor) (shapes shapeRange) {
	for i, axis := range input.Axes {
		least := axis.Size
		usual := axis.Size
		most := axis.Size
		if isVariable(axis) {
			least = 1
			usual = usualSize
			most = cmp.Or(k.MaxAxis(axis.Name), axis.Max)
		}
		if isBatchAxis(i, axis) {
			usual = usualRows
			most = cmp.Or(most, k.rowLimit())
		}
		shapes.least = append(shapes.least, least)
		shapes.usual = append(shapes.usual, min(usual, most))
		shapes.most = append(shapes.most, most)
	}
	return shapes
}

// rowLimit returns how many of the longest rows of tokens fit a batch. An engine takes the memory for its most rows at
// their greatest length, so a profile with more rows would go far past the token budget.
func (k tensorRTKeys) rowLimit() int {
	rows := k.maxRows
	for _, input := range k.inputs {
		if len(input.Axes) != 2 || !input.DType.IsInteger() || !isBatchAxis(0, input.Axes[0]) {
			continue
		}
		tokens := input.Axes[1]
		longest := max(1, tokens.Size, cmp.Or(k.MaxAxis(tokens.Name), tokens.Max))
		rows = min(rows, max(1, k.maxTokens/longest))
	}
	return rows
}

func spellShape(name string, shape []int) string {
	sizes := make([]string, len(shape))
	for i, size := range shape {
		sizes[i] = strconv.Itoa(size)
	}
	return name + ":" + strings.Join(sizes, "x")
}
