package generate

import (
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// readPrompt checks a row, and returns its tokens without their padding.
func (s *step) readPrompt(ids, mask tensor.Tensor) ([]int32, error) {
	from, to, err := unpaddedRange(ids, mask)
	switch {
	case err != nil:
		return nil, err
	case from == to:
		return nil, dag.Errorf(dag.Invalid, "input %q has no tokens", inputIDs)
	case to-from > s.config.MaxInputTokens:
		return nil, dag.Errorf(dag.Invalid, "input %q has %d tokens, and the step's max_input_tokens is %d",
			inputIDs, to-from, s.config.MaxInputTokens)
	}

	prompt := make([]int32, to-from)
	limit := s.model.Vocabulary
	for i, id := range ids.Int64s()[from:to] {
		if id < 0 || id >= int64(limit) {
			return nil, dag.Errorf(dag.Invalid, "input %q has %d at token %d, and the model takes 0 to %d: use the model's own tokenizer",
				inputIDs, id, from+i, limit-1)
		}
		prompt[i] = int32(id)
	}
	return prompt, nil
}

// unpaddedRange returns where a row's real tokens begin and end. The mask may be absent, but may have no gap.
func unpaddedRange(ids, mask tensor.Tensor) (from, to int, err error) {
	to = ids.Len()
	if mask.Absent() {
		return 0, to, nil
	}
	if mask.Len() != ids.Len() {
		return 0, 0, dag.Errorf(dag.Invalid, "input %q has %d tokens, and %q has %d: they must be the same",
			attentionMask, mask.Len(), inputIDs, ids.Len())
	}

	bits := mask.Int64s()
	for from < to && bits[from] == 0 {
		from++
	}
	for from < to && bits[to-1] == 0 {
		to--
	}
	if at := slices.IndexFunc(bits[from:to], func(bit int64) bool { return bit != 1 }); at >= 0 {
		return 0, 0, dag.Errorf(dag.Invalid, "input %q has %d at token %d, expected 1 for the prompt and 0 only before or after it",
			attentionMask, bits[from+at], from+at)
	}
	return from, to, nil
}
