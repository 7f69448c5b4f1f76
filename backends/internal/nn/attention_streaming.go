package nn

import "github.com/tutti-gateway/tutti/backends/internal/onnxir"

// streamingMixer attends within whole rows of the rectangle, and holds no matrix of scores.
//
// ONNX Runtime's operator works so only if it has no mask. So each head gets more channels, in which the product of a
// query and a key is the mask's bias.
func (a attentionBuilder) streamingMixer(rows Value) mixer {
	const added = 8 // CUDA's fast kernels take multiples of this
	shape := a.concat(0, a.Op("Shape", rows), a.Ints(a.Heads, added))
	forQueries := a.Op("Expand", a.real(1.0/added), shape)
	forValues := a.Op("Expand", a.real(0), shape)
	forKeys := a.Op("Expand", a.unsqueeze(a.hide(a.mask()), 2, 3), shape)
	widen := func(x, channels Value) Value {
		x = a.Op("Gather", a.Reshape(x, -1, a.Heads, a.HeadSize), rows)
		return a.Reshape(a.concat(3, x, channels), 0, 0, -1)
	}

	operator := a.With(onnxir.Int("num_heads", a.Heads), onnxir.Float("scale", a.scoreScale()))
	places := a.index(tokenPlaces)
	return func(queries, keys, values Value) Value {
		mixed := operator.Op("com.microsoft.MultiHeadAttention",
			widen(queries, forQueries), widen(keys, forKeys), widen(values, forValues))
		mixed = a.Op("Gather", a.Reshape(mixed, -1, a.Heads, a.HeadSize+added), places)
		return a.Reshape(a.Op("Slice", mixed, a.Ints(0), a.Ints(a.HeadSize), a.Ints(2)), -1, a.width())
	}
}
