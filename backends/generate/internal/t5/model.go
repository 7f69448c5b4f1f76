package t5

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
)

type model struct {
	*Config
	decode.Setup
	// masked says that the decoder has the attention of a GPU.
	masked           bool
	encoder, decoder *engine.Session
}

// Open loads the model from its folder.
func (c *Config) Open(ctx context.Context, rt *engine.Runtime, folder checkpoint.Folder, setup decode.Setup) (decode.Model, error) {
	m := &model{Config: c, Setup: setup, masked: setup.Device != "cpu"}
	if err := m.open(ctx, rt, folder); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *model) open(ctx context.Context, rt *engine.Runtime, folder checkpoint.Folder) (err error) {
	open := func(part string, write func(*checkpoint.Builder), inputs, outputs []string) (*engine.Session, error) {
		source, err := folder.Source(ctx, fmt.Sprint(part, m.masked, m.identity()), m.Precision, write)
		if err != nil {
			return nil, err
		}
		card := engine.Card{ID: m.DeviceID, MaxBytes: m.MaxDeviceBytes / 2}
		return rt.Open(ctx, source, engine.SessionOptions{Inputs: inputs, Outputs: outputs, Device: m.Device, Card: card, Spread: m.Spread})
	}
	inputs := []string{idsName}
	outputs := []string{logitsName}
	for _, cache := range []string{ownCache, promptCache} {
		inputs = append(inputs, lengthsName(cache))
		for plane := range 2 * m.DecoderLayers {
			in, out := planeNames(cache, plane)
			inputs = append(inputs, in)
			if m.writes(cache) {
				outputs = append(outputs, out)
			}
		}
	}
	m.encoder, err = open("encoder", m.writeEncoder, []string{idsName}, []string{memoryName})
	if err != nil {
		return err
	}
	writeDecoder := func(graph *checkpoint.Builder) { m.writeDecoder(graph, m.masked) }
	m.decoder, err = open("decoder", writeDecoder, inputs, outputs)
	if err != nil {
		return errors.Join(err, m.encoder.Close())
	}
	return nil
}

// writes reports whether the decoder appends to a cache, which is then among its outputs.
func (m *model) writes(cache string) bool { return cache == ownCache || !m.masked }

func (m *model) Close() error { return errors.Join(m.encoder.Close(), m.decoder.Close()) }

// Start's state is the encoder's output, in an engine.Block.
func (m *model) Start(ctx context.Context, prompt []int32, wide bool) (int32, decode.State, error) {
	runs := 2 * m.DecoderLayers * m.Heads
	memory, err := m.encoder.Allocate(runs * len(prompt) * m.HeadSize)
	if err != nil {
		return 0, nil, err
	}
	in := engine.Buffer{Shape: []int64{int64(len(prompt))}, Ints: prompt}
	out := engine.Buffer{Shape: []int64{int64(runs), int64(len(prompt)), int64(m.HeadSize)}, Floats: memory}
	if err := m.encoder.Run(ctx, []engine.Buffer{in}, []engine.Buffer{out}, wide); err != nil {
		memory.Free()
		return 0, nil, err
	}
	return m.StartToken, memory, nil
}

func (m *model) NewBatch() decode.Batch {
	empty := func(room int) cache {
		planes := make([]engine.Block, 2*m.DecoderLayers)
		return cache{allocate: m.decoder.Allocate, heads: m.Heads, headSize: m.HeadSize, maxSlots: m.MaxRows, maxRoom: room, planes: planes}
	}
	return &batch{model: m, own: empty(m.MaxAnswer), prompt: empty(m.MaxPrompt + 1)} // with room for the dummy
}

type batch struct {
	*model
	own, prompt cache
	// err is the first of the caches, after which they cannot be trusted.
	err    error
	logits []float32
}

func (b *batch) Add(state decode.State) {
	if b.err == nil {
		b.err = errors.Join(b.own.add(engine.Block{}), b.prompt.add(state.(engine.Block)))
	}
}

func (b *batch) Remove(row int) {
	if b.err == nil {
		b.err = errors.Join(b.own.remove(row), b.prompt.remove(row))
	}
}

func (b *batch) Free() {
	b.own.free()
	b.prompt.free()
}

func (b *batch) Step(ctx context.Context, tokens []int32, wide bool) ([][]float32, error) {
	if b.err == nil {
		b.err = errors.Join(b.own.makeRoom(), b.prompt.makeRoom())
	}
	if b.err != nil {
		return nil, b.err
	}
	size := len(tokens) * b.VocabularySize
	b.logits = slices.Grow(b.logits[:0], size)[:size]
	shape := []int64{int64(len(tokens)), int64(b.VocabularySize)}
	own := b.own.buffers()
	prompt := b.prompt.buffers()
	inputs := slices.Concat([]engine.Buffer{{Shape: shape[:1], Ints: tokens}}, own, prompt)
	outputs := slices.Concat([]engine.Buffer{{Shape: shape, Floats: engine.BlockOf(b.logits)}}, own[1:])
	if b.writes(promptCache) {
		outputs = append(outputs, prompt[1:]...)
	}
	if err := b.decoder.Run(ctx, inputs, outputs, wide); err != nil {
		return nil, err
	}
	for row := range b.own.lengths {
		b.own.lengths[row]++
	}
	return slices.Collect(slices.Chunk(b.logits, b.VocabularySize)), nil
}
