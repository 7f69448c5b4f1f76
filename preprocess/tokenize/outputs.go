package tokenize

import (
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
	"github.com/tutti-gateway/tutti/tensor"
)

// sharedVectors hold the usual attention mask and type ids, so that most rows allocate neither.
type sharedVectors[T int32 | int64] struct{ zeros, ones []T }

const sharedLength = 2048

var (
	shared32 = newSharedVectors[int32]()
	shared64 = newSharedVectors[int64]()
)

func newSharedVectors[T int32 | int64]() sharedVectors[T] {
	return sharedVectors[T]{zeros: make([]T, sharedLength), ones: slices.Repeat([]T{1}, sharedLength)}
}

// fill sets those of values that the request wants. They share no memory with the encoding, so it can be reused.
func (enc *encoder) fill(values []tensor.Tensor, req *dag.Request, tokens *tokenizer.Encoding) {
	if req.Caller.Tokens != nil {
		req.Caller.Tokens.Add(int64(len(tokens.IDs)))
	}
	if enc.dtype == tensor.Int32 {
		shared32.fill(enc, values, req.Outputs, tokens)
	} else {
		shared64.fill(enc, values, req.Outputs, tokens)
	}
}

func (c *sharedVectors[T]) fill(enc *encoder, values []tensor.Tensor, wanted []bool, tokens *tokenizer.Encoding) {
	count := len(tokens.IDs)
	length := max(count, enc.padTo)
	padded := func(from []int32, pad int32) tensor.Tensor {
		list := make([]T, length)
		for i, v := range from {
			list[i] = T(v)
		}
		for i := count; i < length; i++ {
			list[i] = T(pad)
		}
		return tensor.Vector(list)
	}
	if wanted[inputIDs] {
		values[inputIDs] = padded(tokens.IDs, enc.pad)
	}
	if wanted[attentionMask] {
		values[attentionMask] = c.mask(count, length)
	}
	if wanted[tokenTypeIDs] {
		allZero := count == 0 || slices.Max(tokens.TypeIDs) == 0
		if allZero && length <= sharedLength {
			values[tokenTypeIDs] = tensor.Vector(c.zeros[:length:length])
		} else {
			values[tokenTypeIDs] = padded(tokens.TypeIDs, 0)
		}
	}
	if wanted[offsets] {
		pairs := make([]T, 2*length)
		for i, span := range tokens.Offsets {
			pairs[2*i] = T(span.Start)
			pairs[2*i+1] = T(span.End)
		}
		values[offsets] = tensor.New(pairs, length, 2)
	}
	if wanted[sequenceIDs] {
		values[sequenceIDs] = padded(tokens.SequenceIDs, -1)
	}
	if wanted[wordIDs] {
		values[wordIDs] = padded(tokens.WordIDs, -1)
	}
}

// mask returns an attention mask of the given length, which begins with count ones.
func (c *sharedVectors[T]) mask(count, length int) tensor.Tensor {
	if count == length && length <= sharedLength {
		return tensor.Vector(c.ones[:length:length])
	}
	mask := make([]T, length)
	for i := range count {
		mask[i] = 1
	}
	return tensor.Vector(mask)
}
