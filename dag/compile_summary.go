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
// It returns the mode of each output that is so.
func (b *builder) askSummaries(n *node, given []Port) map[int]string {
	if n.Hooks.Summarize == nil || len(n.Fallback) > 0 {
		return nil
	}
	modes := map[int]string{}
	for port, output := range n.Outputs {
		reader := b.soleReader(slot{n, port})
		if reader == nil || reader.Hooks.AcceptsSummary.Mode == "" || reader.source(reader.Hooks.AcceptsSummary.Tensor) != (slot{n, port}) {
			continue
		}
		mask := slices.IndexFunc(given, func(in Port) bool {
			return in.Padding != nil && in.Padding.Mask && n.source(in.Name) == reader.source(reader.Hooks.AcceptsSummary.Mask)
		})
		if mask >= 0 && n.Hooks.Summarize(Summary{output.Name, given[mask].Name, reader.Hooks.AcceptsSummary.Mode}) {
			modes[port] = reader.Hooks.AcceptsSummary.Mode
		}
	}
	return modes
}

// soleReader returns nil unless a tensor goes to one place alone, which is a step.
func (b *builder) soleReader(s slot) (reader *node) {
	uses := func(links []link) (count int) {
		for _, l := range links {
			if slices.Contains(l.from, s) {
				count++
			}
		}
		return count
	}
	total := uses(b.links)
	for _, n := range b.nodes {
		if count := uses(n.links) + uses(n.tests); count > 0 {
			reader = n
			total = total + count
		}
	}
	if total != 1 {
		return nil
	}
	return reader
}

// source returns the tensor that an input is wired to, if that is exactly one.
func (n *node) source(input string) slot {
	if port := portIndex(n.Inputs, input); port >= 0 && len(n.links[port].from) == 1 {
		return n.links[port].from[0]
	}
	return slot{}
}
