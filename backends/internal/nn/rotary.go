package nn

import (
	"io"
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// rotation returns a function that turns packed queries or keys by their positions.
func (a attentionBuilder) rotation() func(Value) Value {
	a.rotates = true
	cosines := a.angleTable(math.Cos)
	sines := a.angleTable(math.Sin)
	places := a.Reshape(a.index(positions), 1, -1)
	operator := a.With(onnxir.Int("num_heads", a.Heads), onnxir.Int("is_packed_batching", 1))
	return func(x Value) Value {
		x = operator.Op("com.microsoft.RotaryEmbedding", a.Reshape(x, 1, -1, a.width()), places, cosines, sines)
		return a.Reshape(x, -1, a.width())
	}
}

// angleTable adds a function of the angle for each position and pair of channels. The roundings are PyTorch's.
func (a attentionBuilder) angleTable(function func(float64) float64) Value {
	pairs := a.HeadSize / 2
	rows := a.text.MaxTokens
	return a.Weight(a.stateType, []int{rows, pairs}, func(w io.Writer) error {
		table := make([]float32, rows*pairs)
		for pair := range pairs {
			speed := 1 / float32(math.Pow(a.RotaryTheta, float64(float32(pair)/float32(pairs))))
			for position := range rows {
				table[position*pairs+pair] = float32(function(float64(float32(position) * speed)))
			}
		}
		return writeFloats(w, a.stateType, table)
	})
}
