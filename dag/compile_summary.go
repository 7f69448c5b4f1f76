package dag

import "slices"

// Summary is all that a step needs of an input that has a vector for each token. The step that makes the input may
// then compute just that, as the vector of a single token.
type Summary struct {
	// Tensor is the port with the vectors, and Mask the one that says which tokens count.
	Tensor, Mask string
	// Mode is mean, max, cls (the first token) or last.
	Mode string
}

// askSummaries has a step that is about to be bound give less, wherever the one reader of an output needs less.
// It returns the mode of each output that will be a summary.
func (b *builder) askSummaries(n *node, given []Port) map[int]string {
	if n.Hooks.Summarize == nil || len(n.Fallback) > 0 {
		return nil
	}
	modes := map[int]string{}
	for port, output := range n.Outputs {
		reader := b.soleReader(outputRef{n, port})
		if reader == nil {
			continue
		}
		accepted := reader.Hooks.AcceptsSummary
		if accepted.Mode == "" || reader.soleSource(accepted.Tensor) != (outputRef{n, port}) {
			continue
		}
		// The step must be given the very mask that its reader goes by.
		mask := slices.IndexFunc(given, func(in Port) bool {
			return in.Padding != nil && in.Padding.Mask && n.soleSource(in.Name) == reader.soleSource(accepted.Mask)
		})
		if mask >= 0 && n.Hooks.Summarize(Summary{Tensor: output.Name, Mask: given[mask].Name, Mode: accepted.Mode}) {
			modes[port] = accepted.Mode
		}
	}
	return modes
}

// soleReader returns the step that reads a tensor, if the tensor goes nowhere else, and otherwise nil.
func (b *builder) soleReader(source outputRef) (reader *node) {
	uses := func(links []link) (count int) {
		for _, l := range links {
			if slices.Contains(l.from, source) {
				count++
			}
		}
		return count
	}
	total := uses(b.links)
	for _, n := range b.nodes {
		if count := uses(n.links) + uses(n.whenLinks); count > 0 {
			reader = n
			total += count
		}
	}
	if total != 1 {
		return nil
	}
	return reader
}
