package unpad

import "slices"

// maxBlock is the most values that an attention block is searched through.
const maxBlock = 2000

// A role is a value's place in an attention block. Each follows from the one before.
type role int

const (
	other     role = iota
	weights        // a softmax
	attended       // values mixed by those weights, in any layout
	projected      // a function of each attended token by itself
	// A state is the sum of that and the vectors that were attended to, or a function of each token's states.
	// At a padded place it holds a mix of real tokens, which a model that may be padded cannot rely on.
	// Whatever else goes into a value, such as a mask that clears those places, makes it no state.
	state
)

// analyze fills in what is known of each value, given the inputs that are [rows, tokens].
func (g *graph) analyze(padded []string) {
	for _, name := range padded {
		if in := g.values[name]; in != nil && in.constant == nil {
			in.rank = 2
		}
	}
	for _, n := range g.nodes {
		if len(n.outputs) != 1 || len(n.inputs) == 0 || n.outputs[0].name == "" || n.outputs[0].constant != nil {
			continue
		}
		out := n.outputs[0]
		first := n.inputs[0]
		if n.operator == "Identity" && first.constant != nil { // how exporters share equal weights
			out.hold(first.constant)
			continue
		}
		out.rank = n.inferRank()
		out.size = n.inferSize(out.rank)
		out.perToken = out.rank == 3 && n.givesPerToken(padded)
		out.role = n.role(out)
	}
}

// givesPerToken reports whether a result with three axes is [rows, tokens, width].
func (n *node) givesPerToken(padded []string) bool {
	if n.operator == "Gather" {
		return n.attribute("axis", 0) == 0 && slices.Contains(padded, n.input(1).name)
	}
	return (n.isTokenwise() || slices.Contains(elementwise, n.operator)) && slices.ContainsFunc(n.inputs, func(in *value) bool { return in.perToken })
}

// isTokenwise reports whether the node works on each vector of the last axis by itself, whatever the other axes are.
func (n *node) isTokenwise() bool {
	isMatrix := func(v *value) bool { return v.constant != nil && v.rank > 1 }
	hasWeights := !slices.ContainsFunc(n.inputs[1:], func(v *value) bool { return v.constant == nil })
	switch n.operator {
	case "MatMul":
		return n.inputs[0].constant == nil && hasWeights && n.input(1).rank == 2
	case "ReduceMean":
		return slices.Equal(n.axes(), []int64{-1}) && n.attribute("keepdims", 1) == 1 && !isMatrix(n.inputs[0])
	case "LayerNormalization":
		return n.attribute("axis", -1) == -1 && hasWeights && !slices.ContainsFunc(n.inputs, isMatrix)
	default:
		return slices.Contains(elementwise, n.operator) && !slices.ContainsFunc(n.inputs, isMatrix)
	}
}

// attendsTo reports whether v is the result of an attention block whose input is the tokens' vectors x.
func (v *value) attendsTo(x *value) bool {
	if v.role != projected || !x.perToken {
		return false
	}
	seen := map[*value]bool{}
	var reaches func(*value) bool
	reaches = func(from *value) bool {
		if from.order <= x.order || from.producer == nil || seen[from] || len(seen) > maxBlock {
			return from == x
		}
		seen[from] = true
		return slices.ContainsFunc(from.producer.inputs, reaches)
	}
	return reaches(v)
}

func (n *node) role(out *value) role {
	first := n.input(0)
	second := n.input(1)
	readsOnly := func(roles ...role) bool {
		varies := func(in *value) bool { return in.constant == nil }
		return n.isTokenwise() && slices.ContainsFunc(n.inputs, varies) &&
			!slices.ContainsFunc(n.inputs, func(in *value) bool { return varies(in) && !slices.Contains(roles, in.role) })
	}
	switch op := n.operator; {
	case op == "Softmax", op == "Cast" && first.role == weights:
		return weights
	case op == "Where" && first.producer != nil && first.producer.operator == "IsNaN" && n.input(2).role == weights:
		return weights // PyTorch's guard against a row that is all masked
	case op == "MatMul" && first.role == weights && second.constant == nil, (op == "Transpose" || op == "Reshape") && first.role == attended:
		return attended
	case out.rank != 3:
		return other
	case readsOnly(attended, projected):
		return projected
	case op == "Add" && len(n.inputs) == 2 && (first.attendsTo(second) || second.attendsTo(first)):
		return state
	case readsOnly(state):
		return state
	}
	return other
}
