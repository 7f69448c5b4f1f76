package passes

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/operators"
)

// Operators by what they do to shapes.
var (
	elementwise = []string{
		"Identity", "Cast", "Neg", "Not", "Sqrt", "Reciprocal", "Erf", "Tanh", "Relu", "Sigmoid", "Gelu", "IsNaN",
		"Add", "Sub", "Mul", "Div", "Pow", "Equal", "And", "Where",
	}
	keepsRank = []string{
		"Slice", "GatherElements", "CumSum", "Transpose", "Softmax", "Concat", "LayerNormalization",
		operators.LinearName, operators.NormName, operators.AttentionName,
	}
	keepsSize = []string{"Reshape", "Unsqueeze", "Squeeze"}
)

func (n *node) isElementwise() bool { return slices.Contains(elementwise, n.operator) }

// inferRank returns the rank of the node's result. It follows the operators with which exporters build positions and shapes.
func (n *node) inferRank() int {
	first := n.input(0)
	second := n.input(1)
	switch n.operator {
	case "Shape", "Range":
		return 1
	case "Reshape":
		return second.size
	case "ConstantOfShape":
		return first.size
	}
	if first.rank == unknown {
		return unknown
	}

	switch op := n.operator; {
	case slices.Contains(keepsRank, op), op == "ReduceMean" && n.attribute("keepdims", 1) == 1:
		return first.rank
	case op == "Unsqueeze" && len(n.axes()) > 0:
		return first.rank + len(n.axes())
	case op == "Gather" && second.rank != unknown:
		return first.rank + second.rank - 1
	case op == "Expand" && second.size != unknown:
		return max(first.rank, second.size)
	case op == "MatMul" && first.rank > 1 && second.rank > 1:
		return max(first.rank, second.rank)
	case n.isElementwise():
		return broadcastRank(n.inputs)
	}
	return unknown
}

func broadcastRank(values []*value) int {
	rank := 0
	for _, v := range values {
		if v.rank == unknown {
			return unknown
		}
		rank = max(rank, v.rank)
	}
	return rank
}

// inferSize counts the elements of the short vectors that hold shapes. Their size is the rank of what they shape.
func (n *node) inferSize(rank int) int {
	first := n.input(0)
	switch op := n.operator; {
	case rank == 0:
		return 1
	case op == "Shape":
		return n.shapeSize()
	case slices.Contains(keepsSize, op):
		return first.size
	case op == "Concat":
		return totalSize(n.inputs)
	case n.isElementwise() && len(n.inputs) == 1:
		return first.size
	case op == "Where" && n.input(2).rank == 1 && n.input(2).size > 1 && rank == 1:
		return n.input(2).size
	case op == "Gather" && first.rank == 1:
		return n.input(1).size
	}
	return unknown
}

// shapeSize returns how many axes a Shape node gives.
func (n *node) shapeSize() int {
	rank := int64(n.input(0).rank)
	start := n.attribute("start", 0)
	end := n.attribute("end", rank)
	if start < 0 || start > end || end > rank {
		return unknown
	}
	return int(end - start)
}

func totalSize(values []*value) int {
	total := 0
	for _, v := range values {
		if v.size < 0 {
			return unknown
		}
		total += v.size
	}
	return total
}
