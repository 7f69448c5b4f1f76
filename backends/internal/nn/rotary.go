package nn

import (
	"io"
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// A Rotary turns each channel in the first half of a head, with its partner in the second half, by the token's position.
type Rotary struct {
	// Frequencies has the angle of one position, for each pair of channels.
	Frequencies []float32
	// Gain multiplies what is turned. It is 1 unless the rotation is scaled for longer texts.
	Gain float32
}

// rotation returns a function that turns packed queries or keys by their positions, if the attention has a Rotary.
func (a attentionBuilder) rotation() func(x Value, heads int) Value {
	if a.Rotary == nil {
		return func(x Value, _ int) Value { return x }
	}
	cosines := a.angleTable(math.Cos)
	sines := a.angleTable(math.Sin)
	places := a.graph.index(positions)
	if a.segments != nil {
		places = a.Op("Gather", places, a.graph.index(a.segments.tokens()))
	}
	places = a.Reshape(places, 1, -1)

	return func(x Value, heads int) Value {
		operator := a.With(onnxir.Int("num_heads", heads), onnxir.Int("is_packed_batching", 1))
		x = operator.Op("com.microsoft.RotaryEmbedding", a.Reshape(x, 1, -1, heads*a.HeadSize), places, cosines, sines)
		return a.Reshape(x, -1, heads*a.HeadSize)
	}
}

// angleTable adds a function of the angle for each position and pair of channels. The roundings are PyTorch's.
func (a attentionBuilder) angleTable(function func(float64) float64) Value {
	rotary := a.Rotary
	return a.Weight(a.stateType, []int{a.text.MaxTokens, len(rotary.Frequencies)}, func(w io.Writer) error {
		table := make([]float32, 0, a.text.MaxTokens*len(rotary.Frequencies))
		for position := range a.text.MaxTokens {
			for _, frequency := range rotary.Frequencies {
				table = append(table, rotary.Gain*float32(function(float64(float32(position)*frequency))))
			}
		}
		return writeFloats(w, a.stateType, table)
	})
}
