package operators

// texts says which of the tokens of some states belong to each text.
type texts struct {
	// bounds has where each text begins, and where the last one ends.
	bounds  []int
	longest int
	// arePacked says that the states lack the padding which a mask may still have.
	arePacked bool
}

// textsOf takes states that are [texts, tokens, width], or else [tokens, width] with the place where each text starts.
func textsOf(states, starts Tensor) (texts, error) {
	t := texts{arePacked: starts.Given}
	switch {
	case starts.Given && len(states.Shape) == 2:
		for _, start := range elements[int64](starts) {
			t.bounds = append(t.bounds, int(start))
		}
		t.bounds = append(t.bounds, int(states.Shape[0]))
	case !starts.Given && len(states.Shape) == 3:
		for text := range states.Shape[0] + 1 {
			t.bounds = append(t.bounds, int(text*states.Shape[1]))
		}
	default:
		return t, misfit("states", states)
	}

	for i, end := range t.bounds[1:] {
		if end < t.bounds[i] {
			return t, misfit("starts", starts)
		}
		t.longest = max(t.longest, end-t.bounds[i])
	}
	if t.bounds[0] != 0 {
		return t, misfit("starts", starts)
	}
	return t, nil
}

func (t texts) count() int { return len(t.bounds) - 1 }
