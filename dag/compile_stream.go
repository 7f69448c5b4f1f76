package dag

import "slices"

// findFollowers finds the steps that take a streaming step's chunks as they come. Other steps wait for the whole answer.
// A step with ContinueOnError streams nothing, since what was sent could not be taken back.
func (b *builder) findFollowers(source *node) {
	if !source.Traits.Streams || source.ContinueOnError || !source.outputLevel.isInputs() || source.runsPerResponse {
		return
	}
	source.endedBefore = b.ancestors(source)
	streaming := map[*node]bool{source: true}
	for _, n := range b.order {
		if !slices.ContainsFunc(n.dependencies, func(earlier *node) bool { return streaming[earlier] }) {
			continue
		}
		perResponse := n.EachChunk && source.Traits.Decoupled
		takesChunks := perResponse || n.Hooks.NewFollower != nil
		if takesChunks && n.canFollow(streaming, source.endedBefore) {
			streaming[n] = true
			n.runsPerResponse = perResponse
			source.followers = append(source.followers, n)
		} else if perResponse {
			b.faults.Addf(n.At, "step %q runs on each response of %q, so its other inputs must come from steps that %[2]q waits for",
				n.Name, source.Name)
		}
	}
}

// ancestors returns the inputs node, and all steps that a step waits for, directly or not.
func (b *builder) ancestors(n *node) map[*node]bool {
	found := map[*node]bool{b.nodes[0]: true}
	for queue := slices.Clone(n.dependencies); len(queue) > 0; queue = queue[1:] {
		if earlier := queue[0]; !found[earlier] {
			found[earlier] = true
			queue = append(queue, earlier.dependencies...)
		}
	}
	return found
}

// canFollow reports whether a step's wiring lets it work on chunks, given the steps that stream and those that have ended.
func (n *node) canFollow(streaming, ended map[*node]bool) bool {
	if n.ContinueOnError || !n.inputLevel.isInputs() || !n.outputLevel.isInputs() {
		return false
	}
	waitsForOther := slices.ContainsFunc(n.dependencies, func(earlier *node) bool { return !streaming[earlier] && !ended[earlier] })
	choosesInput := slices.ContainsFunc(n.links, func(l link) bool { return len(l.from) > 1 })
	conditionStreams := slices.ContainsFunc(n.whenLinks, func(l link) bool { return streaming[l.from[0].node] })
	return !waitsForOther && !choosesInput && !conditionStreams
}
