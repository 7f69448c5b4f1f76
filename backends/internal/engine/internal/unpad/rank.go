package unpad

import "slices"

// Operators by what they do to shapes.
var (
	elementwise = []string{
		"Identity", "Cast", "Neg", "Not", "Sqrt", "Reciprocal", "Erf", "Tanh", "Relu", "Sigmoid", "Gelu", "IsNaN",
		"Add", "Sub", "Mul", "Div", "Pow", "Equal", "And", "Where",
	}
	keepsRank = []string{"Slice", "GatherElements", "CumSum", "Transpose", "Softmax", "Concat", "LayerNormalization"}
	keepsSize = []string{"Reshape", "Unsqueeze", "Squeeze"}
)

// input returns an input of the node, or one that is left out.
func (n *node) input(i int) *value {
	if i >= len(n.inputs) {
		return &value{rank: unknown, size: unknown}
	}
	return n.inputs[i]
}

// attribute returns an integer attribute, or its default.
func (n *node) attribute(name string, otherwise int64) int64 {
	if len(n.ints[name]) == 0 {
		return otherwise
	}
	return n.ints[name][0]
}

// axes returns those of a reduction or an Unsqueeze, which older opsets have as an attribute.
func (n *node) axes() []int64 {
	if c := n.input(1).constant; c != nil {
		return c.ints
	}
	return n.ints["axes"]
}

// inferRank follows the operators with which exporters build positions and shapes.
func (n *node) inferRank() int {
	first := n.input(0)
	second := n.input(1)
	switch op := n.operator; {
	case op == "Shape", op == "Range":
		return 1
	case op == "Reshape":
		return second.size
	case op == "ConstantOfShape":
		return first.size
	case first.rank == unknown:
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
	case slices.Contains(elementwise, op):
		rank := 0
		for _, in := range n.inputs {
			if in.rank == unknown {
				return unknown
			}
			rank = max(rank, in.rank)
		}
		return rank
	}
	return unknown
}

// inferSize counts the elements of the short vectors that hold shapes. Their size is the rank of what they shape.
func (n *node) inferSize(rank int) int {
	first := n.input(0)
	switch op := n.operator; {
	case rank == 0:
		return 1
	case op == "Shape" && len(n.ints) == 0:
		return first.rank
	case op == "Shape":
		start := n.attribute("start", 0)
		end := n.attribute("end", int64(first.rank))
		if 0 <= start && start <= end && end <= int64(first.rank) {
			return int(end - start)
		}
	case slices.Contains(keepsSize, op):
		return first.size
	case op == "Concat":
		sum := 0
		for _, in := range n.inputs {
			if in.size < 0 {
				return unknown
			}
			sum += in.size
		}
		return sum
	case slices.Contains(elementwise, op) && len(n.inputs) == 1:
		return first.size
	case op == "Where" && n.input(2).rank == 1 && n.input(2).size > 1 && rank == 1:
		return n.input(2).size
	case op == "Gather" && first.rank == 1:
		return n.input(1).size
	}
	return unknown
}
