package nn

import "github.com/tutti-gateway/tutti/backends/internal/onnxir"

// streamingMixer attends within whole rows of the rectangle, and holds no matrix of scores.
//
// ONNX Runtime's operators work so only if they have no mask. So each head gets more channels, in which the product of a
// query and a key is the mask's bias.
func (a attentionBuilder) streamingMixer() mixer {
	added := 8 + -a.HeadSize&7 // the operators take multiples of 8
	rows := a.index(rectangle)
	shape := a.concat(0, a.Op("Shape", rows), a.Ints(a.Heads, added))
	forQueries := a.Op("Expand", a.real(1/float32(added)), shape)
	forValues := a.Op("Expand", a.real(0), shape)
	forKeys := a.Op("Expand", a.unsqueeze(a.hide(a.index(rectangleSeen)), 2, 3), shape)
	widen := func(x, channels Value) Value {
		x = a.Op("Gather", a.Reshape(x, -1, a.Heads, a.HeadSize), rows)
		return a.Reshape(a.concat(3, x, channels), 0, 0, -1)
	}

	attend := a.streamingOperator(rows)
	places := a.index(tokenPlaces)
	return func(queries, keys, values Value) Value {
		mixed := attend(widen(queries, forQueries), widen(keys, forKeys), widen(values, forValues))
		mixed = a.Op("Gather", a.Reshape(mixed, -1, a.Heads, a.HeadSize+added), places)
		return a.Reshape(a.Op("Slice", mixed, a.Ints(0), a.Ints(a.HeadSize), a.Ints(2)), -1, a.width())
	}
}

// streamingOperator returns attention on operands that have the two axes of rows, and then the heads side by side.
// Its result has the same order, in any shape.
func (a attentionBuilder) streamingOperator(rows Value) func(queries, keys, values Value) Value {
	attributes := []onnxir.Attribute{onnxir.Int("num_heads", a.Heads), onnxir.Float("scale", a.scoreScale())}
	if !a.Causal {
		return func(queries, keys, values Value) Value {
			return a.With(attributes...).Op("com.microsoft.MultiHeadAttention", queries, keys, values)
		}
	}

	// MultiHeadAttention holds all scores if it is causal, and the operator for decoders does not.
	attributes = append(attributes, onnxir.Int("kv_num_heads", a.Heads))
	if a.Reach != 0 {
		attributes = append(attributes, onnxir.Int("local_window_size", a.Reach+1))
	}
	length := a.Op("Squeeze", a.shapeFrom(rows, 1))
	eachRow := a.With(onnxir.Int("end", 1)).Op("Shape", rows)
	lastPlaces := a.Cast(a.Op("Expand", a.Op("Sub", length, a.Scalar(1)), eachRow), onnxir.Int32)
	length = a.Cast(length, onnxir.Int32)
	return func(queries, keys, values Value) Value {
		caches := []Value{keys + "_cache", values + "_cache"}
		mixed := a.With(attributes...).OpInto(caches, "com.microsoft.GroupQueryAttention",
			queries, keys, values, "", "", lastPlaces, length)
		// The operator streams only if it has caches to write, and those are freed only once something has read them.
		size := a.Op("Min", a.Op("Size", caches[0]), a.Op("Size", caches[1]))
		return a.Op("Reshape", mixed, a.unsqueeze(size, 0))
	}
}
