package generate

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
)

// openChecked opens a model. On a GPU, it is an error if the model does not answer there as it does on the CPU.
func openChecked(ctx context.Context, open func(decode.Setup) (decode.Model, error), setup decode.Setup, vocabulary int) (decode.Model, error) {
	model, err := open(setup)
	if err != nil || setup.Device == "cpu" {
		return model, err
	}
	onCPU := setup
	onCPU.Device = "cpu"
	onCPU.Spread = false
	plain, err := open(onCPU)
	if err != nil {
		return nil, errors.Join(err, model.Close())
	}
	want, wantErr := probe(ctx, plain, setup, vocabulary)
	if err := errors.Join(wantErr, plain.Close()); err != nil {
		return nil, errors.Join(err, model.Close())
	}
	got, err := probe(ctx, model, setup, vocabulary)
	for i := 0; i < len(got) && err == nil; i++ {
		err = engine.Agree(got[i], want[i], setup.Precision != "fp32")
	}
	if err != nil {
		return nil, errors.Join(err, model.Close())
	}
	return model, nil
}

// probe returns the logits of a few steps, at each of which a row joins. So the later ones read the cache, at
// different lengths.
func probe(ctx context.Context, model decode.Model, setup decode.Setup, vocabulary int) (logits [][]float32, err error) {
	token := func(i int) int32 { return int32((37*i + 5) % vocabulary) }
	batch := model.NewBatch()
	defer batch.Free()
	var tokens []int32
	for step := range min(4, setup.MaxAnswer) {
		if step < setup.MaxRows {
			prompt := make([]int32, min(3+7*step, setup.MaxPrompt))
			for i := range prompt {
				prompt[i] = token(step + i)
			}
			first, state, err := model.Start(ctx, prompt, false)
			if err != nil {
				return nil, err
			}
			batch.Add(state)
			state.Free()
			tokens = append(tokens, first)
		}
		rows, err := batch.Step(ctx, tokens, false)
		if err != nil {
			return nil, err
		}
		for i, row := range rows {
			logits, tokens[i] = append(logits, slices.Clone(row)), token(len(logits))
		}
	}
	return logits, nil
}
