package nn

import (
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// A kvCache names the inputs in which a decoder finds the keys and values of earlier tokens. It has a length for each
// row, and two planes for each layer: the keys and then the values, each as [rows, heads, room, head size].
type kvCache string

const (
	// answerCache has the decoder's own tokens.
	answerCache kvCache = "own"
	// promptCache has what the encoder made of the prompt.
	promptCache kvCache = "prompt"
)

func (c kvCache) lengths() string { return string(c) + "_lengths" }

func (c kvCache) planeInput(plane int) string { return fmt.Sprintf("%s_%d", c, plane) }

// planeOutput names a plane after the decoder has appended to it. The caller gives it the memory of the input.
func (c kvCache) planeOutput(plane int) string { return c.planeInput(plane) + "_after" }

// A cacheMixer attends to one layer of a cache, from x of the shape [rows, 1, numbers].
type cacheMixer func(layer int, x Value) Value

// cachedKernel appends each row's key and value to the answer's cache, and attends to that.
func (a attentionBuilder) cachedKernel() kernel {
	if a.form == kernelForm {
		return a.ownAnswerKernel()
	}
	if a.form == maskedForm {
		return a.decodingKernel(a.maskedAnswerMixer())
	}
	attend := a.groupQueryMixer(answerCache, a.answerBias)
	return a.decodingKernel(func(layer int, x Value) Value { return attend(layer, x, "") })
}

// crossKernel attends to the prompt's cache.
func (a attentionBuilder) crossKernel() kernel {
	if a.form == kernelForm {
		return a.ownPromptKernel()
	}
	if a.form == maskedForm {
		return a.decodingKernel(a.maskedPromptMixer())
	}
	// The operator always appends an entry, so it gets the query as a dummy, which the bias hides.
	attend := a.groupQueryMixer(promptCache, func(distances Value) Value { return a.hideFrom(distances, 0) })
	return a.decodingKernel(func(layer int, x Value) Value { return attend(layer, x, x) })
}

func (a attentionBuilder) decodingKernel(mix cacheMixer) kernel {
	return kernel{attend: func(layer int, x Value, projection Linear) Value {
		mixed := mix(layer, a.Reshape(projection.Forward(x), 0, 1, -1))
		return a.Reshape(mixed, -1, a.width())
	}}
}

// groupQueryMixer is for the CPU in plainForm. GroupQueryAttention writes into the cache in place, and reads only as far as each
// row's own length. So no row is padded, and its arithmetic is the same in any batch.
//
// The function that is returned appends entry to a layer's cache, as both key and value, and attends to that cache.
// If entry is empty, the query has the key and the value beside it.
func (a attentionBuilder) groupQueryMixer(
	cache kvCache, biasOf func(distances Value) Value,
) func(layer int, query, entry Value) Value {
	lengths := a.Input(cache.lengths(), onnxir.Int32, rowAxis)
	ends := a.Cast(lengths, onnxir.Int64)
	total := a.Op("Add", a.With(onnxir.Int("keepdims", 0)).Op("ReduceMax", ends), a.Scalar(1))
	bias := biasOf(a.distancesFromEnds(ends, total))
	total = a.Cast(total, onnxir.Int32)
	planes := a.declarePlanes(cache)
	operator := a.With(
		onnxir.Int("num_heads", a.Heads), onnxir.Int("kv_num_heads", a.Heads), onnxir.Float("scale", a.scoreScale()))

	return func(layer int, query, entry Value) Value {
		after := []Value{a.exposePlane(cache, 2*layer), a.exposePlane(cache, 2*layer+1)}
		return operator.OpInto(after, "com.microsoft.GroupQueryAttention",
			query, entry, entry, planes[2*layer], planes[2*layer+1], lengths, total, "", "", "", bias)
	}
}

// maskedAnswerMixer is for a GPU, where GroupQueryAttention has no kernel for fp32.
// It reads all the room of the cache, and hides what lies past each row's length.
func (a attentionBuilder) maskedAnswerMixer() cacheMixer {
	planes, lengths, distances := a.declareMaskedCache(answerCache)
	bias := a.Op("Add", a.answerBias(distances), a.hideFrom(distances, 1))
	ends := a.Op("Expand", a.Reshape(lengths, -1, 1, 1, 1), a.Ints(1, a.Heads, 1, a.HeadSize))

	// ScatterElements works in place, since its output is given the memory of its input.
	appendTo := func(plane int, entry Value) Value {
		after := a.exposePlane(answerCache, plane)
		a.With(onnxir.Int("axis", 2)).OpAs(after, "ScatterElements", planes[plane], ends, a.splitHeads(entry))
		return after
	}
	return func(layer int, x Value) Value {
		query, key, value := a.splitInThree(x, 2)
		keys := appendTo(2*layer, key)
		values := appendTo(2*layer+1, value)
		return a.dotProduct(a.splitHeads(query), keys, values, bias)
	}
}

// maskedPromptMixer is the counterpart of maskedAnswerMixer. It writes nothing, so the cache is not an output.
func (a attentionBuilder) maskedPromptMixer() cacheMixer {
	planes, _, distances := a.declareMaskedCache(promptCache)
	bias := a.hideFrom(distances, 0)
	return func(layer int, query Value) Value {
		return a.dotProduct(a.splitHeads(query), planes[2*layer], planes[2*layer+1], bias)
	}
}

// declareMaskedCache returns a cache's planes, the length of each row, and the distances of all places of its room.
func (a attentionBuilder) declareMaskedCache(cache kvCache) (planes []Value, lengths, distances Value) {
	lengths = a.Cast(a.Input(cache.lengths(), onnxir.Int32, rowAxis), onnxir.Int64)
	planes = a.declarePlanes(cache)
	room := a.Op("Gather", a.Op("Shape", planes[0]), a.Scalar(2))
	return planes, lengths, a.distancesFromEnds(lengths, room)
}

func (a attentionBuilder) declarePlanes(cache kvCache) []Value {
	planes := make([]Value, 2*a.Layers)
	for plane := range planes {
		planes[plane] = a.Input(cache.planeInput(plane), onnxir.Float32, a.planeShape(cache)...)
	}
	return planes
}

// exposePlane declares a plane as an output, and returns the name that its operator must write.
func (a attentionBuilder) exposePlane(cache kvCache, plane int) Value {
	after := Value(cache.planeOutput(plane))
	a.Expose(after, onnxir.Float32, a.planeShape(cache)...)
	return after
}

func (a attentionBuilder) planeShape(cache kvCache) []onnxir.Axis {
	return []onnxir.Axis{rowAxis, {Size: a.Heads}, {Name: string(cache) + "_room"}, {Size: a.HeadSize}}
}

// splitHeads takes one token for each row to [rows, heads, 1, head size].
func (a attentionBuilder) splitHeads(x Value) Value { return a.Reshape(x, 0, a.Heads, 1, -1) }

// distancesFromEnds returns the place of each of count keys, relative to the end of each row, as [rows, 1, keys].
func (a attentionBuilder) distancesFromEnds(lengths, count Value) Value {
	return a.Op("Sub", a.countTo(count), a.Reshape(lengths, -1, 1, 1))
}

// answerBias takes distancesFromEnds to a.Bias as [rows, heads, 1, keys].
func (a attentionBuilder) answerBias(distances Value) Value {
	return a.transpose(a.Bias.atAnyDistance(distances), 1, 0, 2, 3)
}

// hideFrom takes distancesFromEnds to a bias of [rows, 1, 1, keys] that hides the keys from the distance first on.
func (a attentionBuilder) hideFrom(distances Value, first int) Value {
	return a.hide(a.Op("Less", a.unsqueeze(distances, 1), a.Scalar(first)))
}
