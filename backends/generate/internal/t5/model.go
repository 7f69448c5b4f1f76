package t5

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
)

type model struct {
	*Config
	decode.Setup
	encoder, decoder *engine.Session
}

// Open loads the model from its folder.
func (c *Config) Open(ctx context.Context, rt *engine.Runtime, folder checkpoint.Folder, setup decode.Setup) (_ decode.Model, err error) {
	open := func(part string, write func(*checkpoint.Builder), inputs, outputs []string) (*engine.Session, error) {
		source, err := folder.Source(ctx, part+c.identity(), setup.Precision, write)
		if err != nil {
			return nil, err
		}
		gpu := engine.GPU{DeviceID: setup.DeviceID, MaxDeviceBytes: setup.MaxDeviceBytes / 2}
		return rt.Open(ctx, source, engine.SessionOptions{Inputs: inputs, Outputs: outputs, Device: setup.Device, Spread: setup.Spread, GPU: gpu})
	}
	inputs, outputs := []string{idsName}, []string{logitsName}
	for _, cache := range []string{ownCache, promptCache} {
		inputs = append(inputs, lengthsName(cache))
		for plane := range 2 * c.DecoderLayers {
			in, out := planeNames(cache, plane)
			inputs, outputs = append(inputs, in), append(outputs, out)
		}
	}
	m := &model{Config: c, Setup: setup}
	if m.encoder, err = open("encoder", c.writeEncoder, []string{idsName}, []string{memoryName}); err != nil {
		return nil, err
	}
	if m.decoder, err = open("decoder", c.writeDecoder, inputs, outputs); err != nil {
		return nil, errors.Join(err, m.encoder.Close())
	}
	return m, nil
}

func (m *model) Device() string {
	if m.encoder.Device() != m.decoder.Device() { // only one of them fits the GPU
		return m.encoder.Device() + " and " + m.decoder.Device()
	}
	return m.decoder.Device()
}

func (m *model) Close() error { return errors.Join(m.encoder.Close(), m.decoder.Close()) }

func (m *model) Start(ctx context.Context, prompt []int32, wide bool) (int32, decode.State, error) {
	size := 2 * m.DecoderLayers * m.Heads * m.HeadSize
	memory := engine.Buffer{Shape: []int64{int64(len(prompt)), int64(size)}, Floats: make([]float32, len(prompt)*size)}
	err := m.encoder.Run(ctx, []engine.Buffer{{Shape: memory.Shape[:1], Ints: prompt}}, []engine.Buffer{memory}, wide)
	return m.StartToken, memory.Floats, err
}

func (m *model) NewBatch() decode.Batch {
	empty := func(room int) cache {
		return cache{heads: m.Heads, headSize: m.HeadSize, maxSlots: m.MaxRows, maxRoom: room, planes: make([][]float32, 2*m.DecoderLayers)}
	}
	return &batch{model: m, own: empty(m.MaxAnswer), prompt: empty(m.MaxPrompt + 1)} // with room for the dummy
}

type batch struct {
	*model
	own, prompt     cache
	logits          []float32
	inputs, outputs []engine.Buffer
}

func (b *batch) Add(state decode.State) {
	b.own.add(nil)
	b.prompt.add(state.([]float32))
}

func (b *batch) Remove(row int) {
	b.own.remove(row)
	b.prompt.remove(row)
}

func (b *batch) Step(ctx context.Context, tokens []int32, wide bool) ([][]float32, error) {
	size := len(tokens) * b.VocabularySize
	b.logits = slices.Grow(b.logits[:0], size)[:size]
	shape := []int64{int64(len(tokens)), int64(b.VocabularySize)}
	b.inputs = append(b.inputs[:0], engine.Buffer{Shape: shape[:1], Ints: tokens})
	b.outputs = append(b.outputs[:0], engine.Buffer{Shape: shape, Floats: b.logits})
	b.inputs, b.outputs = b.prompt.lend(b.own.lend(b.inputs, b.outputs))
	err := b.decoder.Run(ctx, b.inputs, b.outputs, wide)
	clear(b.inputs) // or they would keep the old planes alive while a cache grows
	clear(b.outputs)
	if err != nil {
		return nil, err
	}
	for row := range b.own.lengths {
		b.own.lengths[row]++
	}
	return slices.Collect(slices.Chunk(b.logits, b.VocabularySize)), nil
}
