// Package seq2seq runs any nn.Seq2Seq as a decode.Model. The encoder reads each prompt alone, and the decoder advances
// a batch of answers, over caches that stay on the model's device. Start reading at Open.
package seq2seq

import (
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/nn"
	"github.com/tutti-gateway/tutti/dag"
)

type model struct {
	network *nn.Seq2Seq
	setup   decode.Setup
	// graphDevice is the device for which the graphs are written. Tests run those of a GPU on the CPU.
	graphDevice      string
	encoder, decoder *engine.Session
}

// Open loads a model from its folder.
func Open(
	ctx context.Context, rt *engine.Runtime, network *nn.Seq2Seq, folder checkpoint.Folder, setup decode.Setup,
) (decode.Model, error) {
	m := &model{network: network, setup: setup, graphDevice: setup.Device}
	if err := m.open(ctx, rt, folder); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *model) open(ctx context.Context, rt *engine.Runtime, folder checkpoint.Folder) error {
	weights, err := folder.Locate(ctx)
	if err != nil {
		return err
	}
	m.encoder, err = m.openSession(ctx, rt, m.network.Encoder(weights, m.setup.Precision, m.graphDevice))
	if err != nil {
		return err
	}
	m.decoder, err = m.openSession(ctx, rt, m.network.Decoder(weights, m.setup.Precision, m.graphDevice))
	if err != nil {
		return errors.Join(err, m.encoder.Close())
	}
	return nil
}

// openSession loads one of the two graphs, with half of the memory that the model may take on a GPU.
func (m *model) openSession(ctx context.Context, rt *engine.Runtime, program nn.Program) (*engine.Session, error) {
	return rt.Open(ctx, program.Source, engine.SessionOptions{
		Step:    m.setup.Step,
		Inputs:  program.Inputs,
		Outputs: program.Outputs,
		Device:  m.setup.Device,
		Card:    engine.Card{ID: m.setup.DeviceID, MaxBytes: m.setup.MaxDeviceBytes / 2},
		Spread:  m.setup.Spread,
	})
}

// Arithmetic names that of each half, if they differ: each is checked against fp32 by itself.
func (m *model) Arithmetic() dag.Arithmetic {
	encoder := m.encoder.Arithmetic()
	decoder := m.decoder.Arithmetic()
	if encoder == decoder {
		return encoder
	}
	return dag.Arithmetic{Name: "encoder " + encoder.Name + "; decoder " + decoder.Name, Key: encoder.Key + "; " + decoder.Key}
}

func (m *model) Close() error { return errors.Join(m.encoder.Close(), m.decoder.Close()) }

// Start runs the encoder. The state that it returns is an engine.Block with the prompt's entries for the cache.
func (m *model) Start(ctx context.Context, prompt []int32, wide bool) (int32, decode.State, error) {
	heads := m.network.Planes() * m.network.Heads // of all planes
	entries, err := m.encoder.Allocate(heads * len(prompt) * m.network.HeadSize)
	if err != nil {
		return 0, nil, err
	}
	in := engine.Buffer{Shape: []int64{int64(len(prompt))}, Ints: prompt}
	out := engine.Buffer{Shape: []int64{int64(heads), int64(len(prompt)), int64(m.network.HeadSize)}, Floats: entries}
	if err := m.encoder.Run(ctx, []engine.Buffer{in}, []engine.Buffer{out}, wide); err != nil {
		entries.Free()
		return 0, nil, err
	}
	return m.setup.StartToken, entries, nil
}

func (m *model) TokenBytes() int {
	const floatBytes = 4
	return floatBytes * m.network.Planes() * m.network.Heads * m.network.HeadSize
}

func (m *model) NewBatch() decode.Batch {
	return &batch{
		model:  m,
		answer: m.newCache(m.setup.MaxAnswer),
		prompt: m.newCache(m.setup.MaxPrompt + 1), // with room for the dummy entry that the decoder may write
	}
}

func (m *model) newCache(maxRoom int) cache {
	return cache{
		allocate: m.decoder.Allocate,
		heads:    m.network.Heads,
		headSize: m.network.HeadSize,
		maxSlots: m.setup.MaxRows,
		maxRoom:  maxRoom,
		planes:   make([]engine.Block, m.network.Planes()),
	}
}
