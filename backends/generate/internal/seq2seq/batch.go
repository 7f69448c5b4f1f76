package seq2seq

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
)

// A batch is a decode.Batch. Each row has a slot in the cache of the answers, and the same one in that of the prompts.
type batch struct {
	model          *model
	answer, prompt cache
	// err is the first error of either cache, after which neither can be trusted.
	err    error
	logits []float32
}

func (b *batch) Add(state decode.State) {
	if b.err == nil {
		b.err = errors.Join(b.answer.add(engine.Block{}), b.prompt.add(state.(engine.Block)))
	}
}

func (b *batch) Remove(row int) {
	if b.err == nil {
		b.err = errors.Join(b.answer.remove(row), b.prompt.remove(row))
	}
}

func (b *batch) Free() {
	b.answer.free()
	b.prompt.free()
}

// Step passes its buffers in the order that nn.Seq2Seq.Decoder describes.
func (b *batch) Step(ctx context.Context, tokens []int32, wide bool) ([][]float32, error) {
	if b.err == nil {
		b.err = errors.Join(b.answer.makeRoom(), b.prompt.makeRoom())
	}
	if b.err != nil {
		return nil, b.err
	}

	vocabulary := b.model.network.Vocabulary
	size := len(tokens) * vocabulary
	b.logits = slices.Grow(b.logits[:0], size)[:size]
	shape := []int64{int64(len(tokens)), int64(vocabulary)}

	answer := b.answer.buffers()
	prompt := b.prompt.buffers()
	inputs := slices.Concat([]engine.Buffer{{Shape: shape[:1], Ints: tokens}}, answer, prompt)
	outputs := slices.Concat([]engine.Buffer{{Shape: shape, Floats: engine.BlockOf(b.logits)}}, answer[1:], prompt[1:])
	outputs = outputs[:b.model.decoder.Outputs()]
	if err := b.model.decoder.Run(ctx, inputs, outputs, wide); err != nil {
		return nil, err
	}

	for row := range b.answer.lengths {
		b.answer.lengths[row]++
	}
	return slices.Collect(slices.Chunk(b.logits, vocabulary)), nil
}
