package passes

// recognizeGrouping records the latest Reshape that a value's states have been through, or nil if there is none.
//
// A model that attends within windows reshapes its states so that each window is a text. The sizes of a value from before
// that then say nothing of one from after it, though the two may agree on a short input.
func (r *recognizer) recognizeGrouping(n *node, result *value) {
	if a, ok := r.attentions[result]; ok && a.keepsGrouping() {
		r.groupings[result] = r.groupings[a.projection.x]
		return
	}
	if n.operator == "Shape" {
		return
	}

	var latest *value
	hasStates := (n.operator == "Gather" || n.operator == "MatMul" || n.operator == "Gemm") && n.readsMatrix() || n.operator == "Conv"
	for _, input := range n.inputs {
		grouping, ok := r.groupings[input]
		hasStates = hasStates || ok
		if grouping != nil && (latest == nil || grouping.order > latest.order) {
			latest = grouping
		}
	}
	switch {
	case !hasStates: // such as a mask, or the positions
	case n.operator == "Reshape":
		r.groupings[result] = result
	default:
		r.groupings[result] = latest
	}
}

// dependsOnWeights reports whether a value is computed from a matrix of weights, as states and a learned bias are.
func (r *recognizer) dependsOnWeights(v *value) bool {
	_, ok := r.groupings[v]
	return ok
}

func (n *node) readsMatrix() bool { return n.input(0).isFloats(2) || n.input(1).isFloats(2) }
