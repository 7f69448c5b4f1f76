package tokenize

import (
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// suffixTokens returns the tokens that end a row whose text ends in suffix. A suffix may have other tokens by itself than
// after a text. So these are the ones that it has after each of two texts, as sentence-transformers finds them.
func (enc *encoder) suffixTokens(suffix string) ([]int32, error) {
	if suffix == "" {
		return nil, nil
	}
	var rows [2]tokenizer.Encoding
	for i, text := range []string{"0", "1 2 3 4"} {
		err := enc.Encode(&rows[i], text+suffix, tokenizer.Options{NoSpecialTokens: enc.options.NoSpecialTokens})
		if err != nil {
			return nil, dag.KeyErrorf("keep_suffix", "%w", err)
		}
	}
	short := rows[0].IDs
	long := rows[1].IDs
	count := 0
	for count < min(len(short), len(long)) && short[len(short)-1-count] == long[len(long)-1-count] {
		count++
	}

	if limit := enc.options.MaxLength; limit != 0 && limit < len(short) {
		return nil, dag.KeyErrorf("keep_suffix", "its %d tokens leave no room for text in a row of %d", count, limit)
	}
	return short[len(short)-count:], nil
}

// restoreSuffix puts ids in the place of the last tokens of a row that was cut. They belong to no text.
func restoreSuffix(tokens *tokenizer.Encoding, ids []int32) {
	from := len(tokens.IDs) - len(ids)
	copy(tokens.IDs[from:], ids)
	for i := from; i < len(tokens.IDs); i++ {
		tokens.SequenceIDs[i] = -1
		if len(tokens.Offsets) > 0 {
			tokens.Offsets[i] = tokenizer.Span{}
			tokens.WordIDs[i] = -1
		}
	}
}
