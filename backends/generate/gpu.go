package generate

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/backends/generate/internal/decode"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
)

// An opener loads the step's model.
type opener func(decode.Setup) (decode.Model, error)

// openChecked opens a model. On a GPU, it is an error if the model does not answer there as it does on the CPU.
func openChecked(ctx context.Context, open opener, setup decode.Setup, vocabulary int) (decode.Model, error) {
	model, err := open(setup)
	if err != nil || setup.Device == "cpu" {
		return model, err
	}
	if err := compareWithCPU(ctx, model, open, setup, vocabulary); err != nil {
		return nil, errors.Join(err, model.Close())
	}
	return model, nil
}

func compareWithCPU(ctx context.Context, onGPU decode.Model, open opener, setup decode.Setup, vocabulary int) error {
	cpuSetup := setup
	cpuSetup.Device = "cpu"
	cpuSetup.Spread = false
	cpuSetup.Precision = engine.Precision{Graph: setup.Precision.Graph} // without the kernels
	onCPU, err := open(cpuSetup)
	if err != nil {
		return err
	}
	want, err := probe(ctx, onCPU, setup, vocabulary)
	if err := errors.Join(err, onCPU.Close()); err != nil {
		return err
	}

	got, err := probe(ctx, onGPU, setup, vocabulary)
	if err != nil {
		return err
	}
	for i := range got {
		if err := engine.Agree(got[i], want[i], setup.Precision.Graph != "fp32"); err != nil {
			return err
		}
	}
	return nil
}

// probe returns the logits of a few steps with made-up tokens. A row joins at each step, so the later steps read the
// cache at different lengths.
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
			tokens[i] = token(len(logits))
			logits = append(logits, slices.Clone(row))
		}
	}
	return logits, nil
}
