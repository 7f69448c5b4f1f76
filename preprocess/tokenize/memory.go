package tokenize

import (
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// The bytes that a tokenizer may work in for each byte of a text, as when every one is a token.
const (
	scratchPerByte            = 24
	scratchPerByteWithOffsets = 96
)

// minScratchText is the length of a text under which the tokenizer's pooled memory is enough.
const minScratchText = 16 << 10

// scratchSize returns the bytes that tokenizing a row may take, beside its result.
func scratchSize(in dag.Row, options tokenizer.Options) int {
	length := in.Values[0].Size() + in.Values[1].Size()
	switch {
	case length < minScratchText:
		return 0
	case options.Offsets:
		return length * scratchPerByteWithOffsets
	default:
		return length * scratchPerByte
	}
}

// filledSize returns the most bytes that fill makes of some tokens.
func (enc *encoder) filledSize(wanted []bool, tokens *tokenizer.Encoding) int {
	lists := 0
	for port, isWanted := range wanted[:tokenPorts] {
		if isWanted && port == offsets {
			lists += 2
		} else if isWanted {
			lists++
		}
	}
	return lists * max(len(tokens.IDs), enc.padTo) * enc.dtype.Size()
}
