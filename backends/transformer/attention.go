package transformer

import (
	"math"
	"math/bits"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
)

// A selfAttention mixes the packed tokens x. projection gives their queries, keys and values side by side, and output
// is the layer that comes after. It returns the mixture, and the layer to apply to that in place of output.
type selfAttention func(x value, projection, output checkpoint.Layer) (value, checkpoint.Layer)

// A mixer takes packed queries, keys and values to their packed mixture.
type mixer func(queries, keys, values value) value

func (a *architecture) headSize() int { return a.Width / a.Heads }

func (a *architecture) scoreScale() float32 { return float32(1 / math.Sqrt(float64(a.headSize()))) }

// attention returns that of the BERT families, in the graph's form.
func (b *builder) attention() selfAttention {
	switch b.form {
	case packedForm:
		var bias value
		if b.family.relativeBias {
			bias = b.With(onnxgraph.Ints("perm", 1, 0, 2, 3)).Op("Transpose", b.relativeBias(b.packedDistances()))
		}
		return b.withFewBiases(b.packedMixer(bias))
	case paddedForm:
		mix := b.paddedMixer()
		return func(x value, projection, output checkpoint.Layer) (value, checkpoint.Layer) {
			return mix(b.splitInThree(b.Linear(x, projection))), output
		}
	}
	rows := b.index(rectangle)
	mix := b.tiledMixer(rows, rows, b.index(rectangleResults), b.scoreBias())
	return func(x value, projection, output checkpoint.Layer) (value, checkpoint.Layer) {
		return mix(b.Linear(x, projection)), output
	}
}

func (b *builder) splitInThree(x value) (queries, keys, values value) {
	keys = x + "_keys"
	values = x + "_values"
	queries = b.With(onnxgraph.Int("axis", 1), onnxgraph.Int("num_outputs", 3)).OpInto([]value{keys, values}, "Split", x)
	return queries, keys, values
}

// withFewBiases makes queries, keys and values with a product each, so that nothing is copied to part them, and adds
// only the queries' bias. The keys' bias adds one number to all scores of a query, which the softmax takes out.
// The values' bias passes through the mixture unchanged, so the next layer can add it.
func (b *builder) withFewBiases(mix mixer) selfAttention {
	return func(x value, projection, output checkpoint.Layer) (value, checkpoint.Layer) {
		query := b.Part(projection, 0, 3)
		key := b.Part(projection, 1, 3)
		val := b.Part(projection, 2, 3)
		queries := b.Op("Add", b.Exact(x, query.Unbiased()), query.Bias()) // which is quicker than Gemm's own way
		return mix(queries, b.Exact(x, key.Unbiased()), b.Exact(x, val.Unbiased())), b.CarryBias(val, output)
	}
}

// tiledMixer returns a function from packed queries, keys and values, side by side, to their packed mixture.
//
// A tile is some queries and the keys that they see, such as a whole row of the batch. queryRows and keyRows are
// [tiles, places], and name packed tokens. results says where each packed token's first head is in a flattened
// [tiles, heads, queries]. With the states cut into one piece per head, a single Gather both unpacks and transposes them.
func (b *builder) tiledMixer(queryRows, keyRows, results, bias value) func(value) value {
	size := b.headSize()
	heads := b.upTo(b.Ints(b.Heads))
	pieces := func(rows value, part int) value { // [tiles, heads, places]
		firstPiece := b.Op("Mul", b.Op("Unsqueeze", rows, b.Ints(1)), b.Scalar(3*b.Heads))
		return b.Op("Add", firstPiece, b.Reshape(b.Op("Add", heads, b.Scalar(part*b.Heads)), -1, 1))
	}
	queries := pieces(queryRows, 0)
	keys := pieces(keyRows, 1)
	values := pieces(keyRows, 2)
	tileSize := b.With(onnxgraph.Int("start", 1)).Op("Shape", queryRows)
	results = b.Op("Add", b.Reshape(results, -1, 1), b.Op("Mul", heads, tileSize))

	product := b.With(onnxgraph.Int("transB", 1), onnxgraph.Float("alpha", b.scoreScale()))
	return func(x value) value {
		x = b.Reshape(x, -1, size)
		scores := product.Op("com.microsoft.FusedMatMul", b.Op("Gather", x, queries), b.Op("Gather", x, keys))
		mixed := b.Op("MatMul", b.Op("Softmax", b.Op("Add", scores, bias)), b.Op("Gather", x, values))
		return b.Reshape(b.Op("Gather", b.Reshape(mixed, -1, size), results), -1, b.Width)
	}
}

// paddedMixer has only standard operators. In its form, the packed tokens are all places of the rectangle.
func (b *builder) paddedMixer() mixer {
	shape := b.With(onnxgraph.Int("axis", 0)).Op("Concat", b.Op("Shape", attentionMask), b.Ints(b.Heads, b.headSize()))
	byHead := func(x value, order ...int) value {
		return b.With(onnxgraph.Ints("perm", order...)).Op("Transpose", b.Op("Reshape", x, shape))
	}
	bias := b.scoreBias()
	scale := b.Real(b.Type, b.scoreScale())
	return func(queries, keys, values value) value {
		scores := b.Op("MatMul", byHead(b.Op("Mul", queries, scale), 0, 2, 1, 3), byHead(keys, 0, 2, 3, 1))
		mixed := b.Op("MatMul", b.Op("Softmax", b.Op("Add", scores, bias)), byHead(values, 0, 2, 1, 3))
		return b.Reshape(b.With(onnxgraph.Ints("perm", 0, 2, 1, 3)).Op("Transpose", mixed), -1, b.Width)
	}
}

// packedMixer computes no padding, and holds no matrix of scores. bias may be empty.
func (b *builder) packedMixer(bias value) mixer {
	operator := b.With(onnxgraph.Int("num_heads", b.Heads))
	return func(queries, keys, values value) value {
		return operator.Op("com.microsoft.PackedMultiHeadAttention", queries, keys, values, "", b.index(tokenOffsets), b.index(rowBounds), bias)
	}
}

// distances takes [rows, tokens] places to how far each key lies after each query, as [rows, queries, keys].
func (b *builder) distances(places value) value {
	return b.Op("Sub", b.Op("Unsqueeze", places, b.Ints(1)), b.Op("Unsqueeze", places, b.Ints(2)))
}

// packedDistances are those of the packed form, in int32.
func (b *builder) packedDistances() value { return b.distances(b.index(closedColumns)) }

// hide returns a bias that leaves the scores alone where seen is true, and elsewhere makes their weights zero.
func (b *builder) hide(seen value) value {
	never := float32(-1e30)
	if b.Type == onnxgraph.Float16 {
		never = -32752 // half the lowest, so that a score can be added
	}
	return b.Op("Where", seen, b.Real(b.Type, 0), b.Real(b.Type, never))
}

// scoreBias returns what every layer adds to its [batch, heads, tokens, tokens] attention scores.
func (b *builder) scoreBias() value {
	bias := b.Op("Unsqueeze", b.hide(b.mask()), b.Ints(1, 2))
	if !b.family.relativeBias {
		return bias
	}
	columns := b.Reshape(b.upTo(b.With(onnxgraph.Int("start", 1)).Op("Shape", attentionMask)), 1, -1)
	return b.Op("Add", bias, b.relativeBias(b.Op("Squeeze", b.Cast(b.distances(columns), onnxgraph.Int32), b.Ints(0))))
}

// relativeBias returns MPNet's bias for int32 distances, with a new first axis for the heads.
func (b *builder) relativeBias(distances value) value {
	reach := b.MaxTokens() - 1
	buckets := make([]int, 2*reach+1)
	for i := range buckets {
		buckets[i] = relativeBucket(i - reach)
	}
	table := b.Op("Transpose", b.Tensor("encoder.relative_attention_bias.weight", 32, b.Heads))
	distances = b.Op("Add", distances, b.Cast(b.Scalar(reach), onnxgraph.Int32))
	return b.With(onnxgraph.Int("axis", 1)).Op("Gather", table, b.Op("Gather", b.Ints(buckets...), distances))
}

// relativeBucket sorts the distance from a query to a key into MPNet's 16 buckets for each direction:
// one for each distance below 8, then two for each doubling.
func relativeBucket(distance int) int {
	if distance > 0 {
		return 16 + relativeBucket(-distance)
	}
	if distance > -8 {
		return -distance
	}
	return min(7+bits.Len(uint(distance*distance/64)), 15)
}
