package passes

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/operators"
)

// maxBlockValues is the most values that an attention block is searched through.
const maxBlockValues = 2000

// A role is a value's place in an attention block. Each follows from the one before.
type role int

const (
	noRole           role = iota
	attentionWeights      // a softmax
	attended              // values mixed by those weights, in any layout
	projected             // a function of each attended token by itself
	// A tokenState is the sum of a projected value and the vectors that were attended to, or a function of each token's
	// states. At a padded place it holds a mix of real tokens, which a model that may be padded cannot rely on.
	// Whatever else goes into a value, such as a mask that clears those places, makes it no state.
	tokenState
)

// analyze fills in what is known of each value, given the inputs that are [texts, tokens].
func (f *dataflow) analyze(padded []string) {
	for _, name := range padded {
		if input := f.values[name]; input != nil && !input.isConstant() {
			input.rank = 2
		}
	}
	for _, n := range f.nodes {
		if len(n.outputs) != 1 || len(n.inputs) == 0 {
			continue
		}
		result := n.outputs[0]
		if result.name == "" || result.isConstant() {
			continue
		}
		if n.operator == "Identity" && n.inputs[0].isConstant() { // how exporters share equal weights
			result.setConstant(n.inputs[0].constant)
			continue
		}
		result.rank = n.inferRank()
		result.size = n.inferSize(result.rank)
		result.perToken = result.rank == 3 && n.givesPerToken(padded)
		result.role = n.inferRole(result.rank)
	}
}

// givesPerToken reports whether a result with three axes is [texts, tokens, width].
func (n *node) givesPerToken(padded []string) bool {
	if n.operator == "Gather" {
		return n.attribute("axis", 0) == 0 && slices.Contains(padded, n.input(1).name)
	}
	if n.operator == operators.AttentionName {
		return n.input(0).perToken
	}
	keepsAxes := n.isTokenwise() || n.isElementwise()
	return keepsAxes && slices.ContainsFunc(n.inputs, func(input *value) bool { return input.perToken })
}

// isTokenwise reports whether the node works on each vector of the last axis by itself, whatever the other axes are.
func (n *node) isTokenwise() bool {
	isMatrix := func(v *value) bool { return v.isConstant() && v.rank > 1 }
	hasWeights := !slices.ContainsFunc(n.inputs[1:], func(v *value) bool { return !v.isConstant() })
	switch n.operator {
	case "MatMul":
		return !n.inputs[0].isConstant() && hasWeights && n.input(1).rank == 2
	case operators.LinearName, operators.NormName:
		return true
	case "ReduceMean":
		return slices.Equal(n.axes(), []int64{-1}) && n.attribute("keepdims", 1) == 1 && !isMatrix(n.inputs[0])
	case "LayerNormalization":
		return n.attribute("axis", -1) == -1 && hasWeights && !slices.ContainsFunc(n.inputs, isMatrix)
	default:
		return n.isElementwise() && !slices.ContainsFunc(n.inputs, isMatrix)
	}
}

// inferRole returns the role of the node's result, which has the given rank.
func (n *node) inferRole(rank int) role {
	switch {
	case n.givesAttentionWeights():
		return attentionWeights
	case n.givesAttended():
		return attended
	case rank != 3:
		return noRole
	case n.isTokenwiseOn(attended, projected):
		return projected
	case n.isResidualSum(), n.isTokenwiseOn(tokenState):
		return tokenState
	}
	return noRole
}

func (n *node) givesAttentionWeights() bool {
	first := n.input(0)
	switch n.operator {
	case "Softmax":
		return true
	case "Cast":
		return first.role == attentionWeights
	case "Where": // PyTorch's guard against a row that is all masked
		return first.producer != nil && first.producer.operator == "IsNaN" && n.input(2).role == attentionWeights
	}
	return false
}

func (n *node) givesAttended() bool {
	switch n.operator {
	case "MatMul":
		return n.input(0).role == attentionWeights && !n.input(1).isConstant()
	case "Transpose", "Reshape":
		return n.input(0).role == attended
	}
	return n.operator == operators.AttentionName
}

// isTokenwiseOn reports whether the node is tokenwise, and reads values of the given roles and else only constants.
func (n *node) isTokenwiseOn(roles ...role) bool {
	readsAny := false
	for _, input := range n.inputs {
		if input.isConstant() || input.name == "" {
			continue
		}
		if !slices.Contains(roles, input.role) {
			return false
		}
		readsAny = true
	}
	return readsAny && n.isTokenwise()
}

// isResidualSum reports whether the node adds the result of an attention block to that block's input.
func (n *node) isResidualSum() bool {
	if n.operator == operators.LinearName {
		return n.input(0).role == attended && n.input(0).isMadeFrom(n.input(2))
	}
	return n.operator == "Add" && slices.ContainsFunc(n.bothOrders(), func(pair [2]*value) bool {
		return pair[0].role == projected && pair[0].isMadeFrom(pair[1])
	})
}

// isMadeFrom reports whether x is the tokens' vectors, and goes into v within one block.
func (v *value) isMadeFrom(x *value) bool {
	if !x.perToken {
		return false
	}
	seen := map[*value]bool{}
	var reaches func(*value) bool
	reaches = func(from *value) bool {
		if from.order <= x.order || from.producer == nil || seen[from] || len(seen) > maxBlockValues {
			return from == x
		}
		seen[from] = true
		return slices.ContainsFunc(from.producer.inputs, reaches)
	}
	return reaches(v)
}
