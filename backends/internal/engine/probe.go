package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// forOneCaller returns the spec of a model that answers probes on the CPU, with one session that uses every core.
func (spec *modelSpec) forOneCaller() *modelSpec {
	alone := *spec
	alone.device = "cpu"
	alone.narrowThreads = spec.threads
	alone.threads = 1
	return &alone
}

// answerOnce loads a model for as long as it takes to answer some probes.
func answerOnce(ctx context.Context, load func() (*model, error), probes []map[string]tensor.Tensor) ([]tensor.Tensor, error) {
	m, err := load()
	if err != nil {
		return nil, err
	}
	answers, err := m.answerProbes(ctx, probes)
	return answers, errors.Join(err, m.close())
}

// answerProbes returns all outputs for each probe, in one list. No row of a probe has padding.
func (m *model) answerProbes(ctx context.Context, probes []map[string]tensor.Tensor) (answers []tensor.Tensor, _ error) {
	for _, probe := range probes {
		b := batch.Batch{Outputs: slices.Repeat([]bool{true}, len(m.outputs))}
		for _, name := range m.inputs {
			input := probe[name]
			b.Inputs = append(b.Inputs, input)
			if input.Rank() == 2 {
				b.Lengths = slices.Repeat([]int{input.Dim(1)}, input.Dim(0))
			}
		}
		outputs, err := m.run(ctx, b)
		if err != nil {
			return nil, err
		}
		answers = append(answers, outputs...)
	}
	return answers, nil
}

// A distance is the Euclidean distance between answers and those that are wanted, as a share of the latter's size.
type distance struct {
	squares, size float64
}

// add takes only floats. A label may change at a near tie, and says nothing of how near the numbers behind it are.
func (d *distance) add(got, want tensor.Tensor) {
	const nearZero = 0.01 // below which an error counts by its own size
	if !slices.Equal(got.Shape(), want.Shape()) {
		d.squares = math.Inf(1)
		return
	}
	if !want.DType().IsFloat() {
		return
	}
	wanted := want.Float32s()
	for i, value := range got.Float32s() {
		if cmp.Compare(value, wanted[i]) != 0 { // or the fillers of masked tokens would outweigh the rest
			d.squares += math.Pow(float64(value)-float64(wanted[i]), 2)
			d.size += math.Pow(float64(wanted[i]), 2) + nearZero*nearZero
		}
	}
}

func (d *distance) value() float64 {
	if d.squares == 0 {
		return 0
	}
	return math.Sqrt(d.squares / d.size)
}
