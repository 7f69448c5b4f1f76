package t5

import "github.com/tutti-gateway/tutti/backends/internal/onnxgraph"

// An attention attends to one layer of a cache, from x of the shape [rows, 1, numbers].
//
// For the decoder's own cache, x has each row's query, key and value side by side, and the last two are first appended
// to the cache. For the prompt's, x is the query.
type attention func(layer int, x value) value

const never = -1e30 // a score whose weight is zero

// ownBias takes each key's place relative to the query, as [rows, 1, keys], to [rows, heads, 1, keys].
func (b *builder) ownBias(distances value) value {
	return b.With(onnxgraph.Ints("perm", 1, 0, 2, 3)).Op("Transpose", b.distanceBias("decoder", distances))
}

// hideFrom takes the same to a bias of [rows, 1, 1, keys] that hides the keys from a distance on.
func (b *builder) hideFrom(distances value, first int) value {
	isSeen := b.Op("Less", b.Op("Unsqueeze", distances, b.Ints(1)), b.Scalar(first))
	return b.Op("Where", isSeen, b.Real(b.Type, 0), b.Real(b.Type, never))
}

// distances returns the place of each of some keys, relative to the end of each row.
func (b *builder) distances(lengths, keys value) value {
	return b.Op("Sub", b.Op("Range", b.Scalar(0), keys, b.Scalar(1)), b.Reshape(lengths, -1, 1, 1))
}

func (b *builder) planeShape(cache string) []onnxgraph.Axis {
	return []onnxgraph.Axis{rowAxis, {Size: b.Heads}, {Name: cache + "_room"}, {Size: b.HeadSize}}
}

// raggedAttentions are for the CPU. GroupQueryAttention writes into the cache in place, and reads only as far as each
// row's own length. So no row is padded, and its arithmetic is the same in any batch.
func (b *builder) raggedAttentions() (own, prompt attention) {
	toOwn := b.groupQuery(ownCache, b.ownBias)
	// The operator always appends a key, so for the prompt it gets a dummy, which this hides.
	toPrompt := b.groupQuery(promptCache, func(distances value) value { return b.hideFrom(distances, 0) })
	own = func(layer int, x value) value { return toOwn(layer, x, "") }
	prompt = func(layer int, x value) value { return toPrompt(layer, x, x) }
	return own, prompt
}

// groupQuery declares a cache, and returns a function that appends a key and a value to one of its layers and attends
// to it. Without an entry, which is both, the query has the key and the value beside it.
func (b *builder) groupQuery(cache string, bias func(distances value) value) func(layer int, query, entry value) value {
	lengths := b.Input(lengthsName(cache), onnxgraph.Int32, rowAxis)
	places := b.Cast(lengths, onnxgraph.Int64)
	total := b.Op("Add", b.With(onnxgraph.Int("keepdims", 0)).Op("ReduceMax", places), b.Scalar(1))
	biases := bias(b.distances(places, total))
	total = b.Cast(total, onnxgraph.Int32)
	shape := b.planeShape(cache)
	operator := b.With(onnxgraph.Int("num_heads", b.Heads), onnxgraph.Int("kv_num_heads", b.Heads), onnxgraph.Float("scale", 1))

	return func(layer int, query, entry value) value {
		var before, after [2]value
		for i := range 2 {
			in, out := planeNames(cache, 2*layer+i)
			before[i] = b.Input(in, onnxgraph.Float32, shape...)
			after[i] = value(out)
			b.Expose(after[i], onnxgraph.Float32, shape...)
		}
		return operator.OpInto(after[:], "com.microsoft.GroupQueryAttention",
			query, entry, entry, before[0], before[1], lengths, total, "", "", "", biases)
	}
}

// maskedAttentions are for a GPU, where GroupQueryAttention has no kernel for fp32. They read all the room of a cache,
// and hide what lies past each row's length. The prompt's cache is not an output.
func (b *builder) maskedAttentions() (own, prompt attention) {
	product := b.With(onnxgraph.Int("transB", 1))
	attend := func(query, keys, values, bias value) value {
		scores := product.Op("com.microsoft.FusedMatMul", b.Reshape(query, 0, b.Heads, 1, -1), keys)
		return b.Op("MatMul", b.Op("Softmax", b.Op("Add", scores, bias)), values)
	}

	ownPlanes, ends, distances := b.declareCache(ownCache)
	ownBias := b.Op("Add", b.ownBias(distances), b.hideFrom(distances, 1))
	ends = b.Op("Expand", b.Reshape(ends, -1, 1, 1, 1), b.Ints(1, b.Heads, 1, b.HeadSize))
	// ScatterElements works in place, since its output is given the memory of its input.
	appendTo := func(plane int, entry value) value {
		_, out := planeNames(ownCache, plane)
		b.With(onnxgraph.Int("axis", 2)).OpAs(value(out), "ScatterElements", ownPlanes[plane], ends, b.Reshape(entry, 0, b.Heads, 1, -1))
		b.Expose(value(out), onnxgraph.Float32, b.planeShape(ownCache)...)
		return value(out)
	}
	own = func(layer int, x value) value {
		key := x + "_key"
		val := x + "_value"
		query := b.With(onnxgraph.Int("axis", 2), onnxgraph.Int("num_outputs", 3)).OpInto([]value{key, val}, "Split", x)
		return attend(query, appendTo(2*layer, key), appendTo(2*layer+1, val), ownBias)
	}

	promptPlanes, _, distances := b.declareCache(promptCache)
	promptBias := b.hideFrom(distances, 0)
	prompt = func(layer int, x value) value {
		return attend(x, promptPlanes[2*layer], promptPlanes[2*layer+1], promptBias)
	}
	return own, prompt
}

// declareCache returns a cache's planes, the length of each row, and the distances of all places of its room.
func (b *builder) declareCache(cache string) (planes []value, lengths, distances value) {
	lengths = b.Cast(b.Input(lengthsName(cache), onnxgraph.Int32, rowAxis), onnxgraph.Int64)
	for plane := range 2 * b.DecoderLayers {
		in, _ := planeNames(cache, plane)
		planes = append(planes, b.Input(in, onnxgraph.Float32, b.planeShape(cache)...))
	}
	room := b.Op("Gather", b.Op("Shape", planes[0]), b.Scalar(2))
	return planes, lengths, b.distances(lengths, room)
}
