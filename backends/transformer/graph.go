package transformer

import (
	"fmt"
	"math"
	"math/bits"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/internal/modelconfig"
)

type value = onnxgraph.Value

var batchAxis, tokenAxis = onnxgraph.Axis{Name: "batch"}, onnxgraph.Axis{Name: "tokens"}

// A builder writes one model's graph.
//
// The graph drops the padding first, and its states are one matrix with a row for each real token of the batch.
// Nine tenths of the time goes to linear layers, so padding then costs almost nothing.
// Only attention sees a rectangle. ONNX Runtime's fused attention and norm operators are slower on the CPU.
type builder struct {
	*checkpoint.Builder
	*architecture
	packing
}

// packing holds the indices that lead between the rectangle and the packed rows.
type packing struct {
	mask   value // bool [batch, tokens]
	length value // [1]: the size of the tokens axis
	kept   value // [packed]: each row's place in the flattened rectangle
	rows   value // [batch, tokens]: each place's row; padding takes that of the last real token before it
}

// write adds the model to an empty graph.
func (a *architecture) write(graph *checkpoint.Builder) {
	// Checkpoints that came from TensorFlow call a norm's weight and bias gamma and beta.
	oldNames := strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")
	graph.Spellings = func(name string) []string {
		old := oldNames.Replace(name)
		return []string{a.family.prefix + name, name, a.family.prefix + old, old}
	}
	graph.Biases, graph.Model = true, fmt.Sprintf("a %s model with the %s head", a.ModelType, a.head)
	b := &builder{Builder: graph, architecture: a}
	ids := b.input(inputIDs)
	b.pack(b.input(attentionMask))
	b.writeHead(b.encode(b.embed(ids)))
}

func (b *builder) input(name string) value {
	return b.Input(name, onnxgraph.Int64, batchAxis, tokenAxis)
}

func (b *builder) pack(mask value) {
	b.mask = b.Op("Not", b.Op("Equal", mask, b.Scalar(0)))
	b.length = b.With(onnxgraph.Int("start", 1)).Op("Shape", mask)
	if b.form == paddedForm {
		b.keepAll(mask)
		return
	}
	// Every first token is kept, masked or not, so that no place ever takes a row of another caller's.
	keep := b.Reshape(b.Cast(b.Op("Or", b.mask, b.Op("Equal", b.upTo(b.length), b.Scalar(0))), onnxgraph.Int64), -1)
	b.kept = b.Reshape(b.Op("NonZero", keep), -1)
	b.rows = b.Op("Reshape", b.Op("Sub", b.Op("CumSum", keep, b.Scalar(0)), b.Scalar(1)), b.Op("Shape", mask))
}

// upTo counts from 0 to below n, which is a vector of one.
func (b *builder) upTo(n value) value {
	return b.Op("Range", b.Scalar(0), b.Op("Squeeze", n), b.Scalar(1))
}

// packed takes the real tokens' elements of a [batch, tokens] tensor.
func (b *builder) packed(v value) value {
	return b.Op("Gather", b.Reshape(v, -1), b.kept)
}

func (b *builder) embed(ids value) value {
	lookUp := func(table string, size int, indices value) value {
		return b.Op("Gather", b.Tensor("embeddings."+table+"_embeddings.weight", size, b.Width), indices)
	}
	x := lookUp("word", b.Vocabulary, b.packed(ids))
	if b.family.hasTokenTypes {
		x = b.Op("Add", x, lookUp("token_type", b.TokenTypes, b.packed(b.input(tokenTypeIDs))))
	}
	x = b.Op("Add", x, lookUp("position", b.Positions(), b.positions(ids)))
	return b.norm(x, "embeddings.LayerNorm")
}

func (b *builder) positions(ids value) value {
	if !b.family.countsFromPad {
		return b.Op("Mod", b.kept, b.length)
	}
	pad := b.Scalar(b.padID())
	counts := b.Cast(b.Op("Not", b.Op("Equal", ids, pad)), onnxgraph.Int64)
	return b.packed(b.Op("Add", b.Op("Mul", b.Op("CumSum", counts, b.Scalar(1)), counts), pad))
}

func (b *builder) norm(x value, module string) value {
	return b.With(onnxgraph.Float("epsilon", b.Epsilon)).
		Op("LayerNormalization", x, b.Tensor(module+".weight", b.Width), b.Tensor(module+".bias", b.Width))
}

// encode returns the last layer's states: of every packed token, or of each first token.
func (b *builder) encode(x value) value {
	attend, names := b.attention(), b.family.layer
	for i := range b.Layers {
		at := fmt.Sprintf(names.prefix, i)
		mixed := attend(b.Linear(x, b.Layer(b.Width, b.Width, at+names.query, at+names.key, at+names.value)))
		if i == b.Layers-1 && b.firstOnly {
			// Nothing reads the other tokens from here on, which spares three quarters of a layer.
			first := b.With(onnxgraph.Int("axis", 1)).Op("Gather", b.rows, b.Scalar(0))
			x, mixed = b.Op("Gather", x, first), b.Op("Gather", mixed, first)
		}
		mixed = b.Linear(mixed, b.Layer(b.Width, b.Width, at+names.mix))
		x = b.norm(b.Op("Add", mixed, x), at+names.mixNorm)

		inner := onnxgraph.Activations[b.Activation](&b.Graph, b.Linear(x, b.Layer(b.Width, b.InnerWidth, at+names.expand)))
		x = b.norm(b.Op("Add", b.Linear(inner, b.Layer(b.InnerWidth, b.Width, at+names.shrink)), x), at+names.lastNorm)
	}
	return x
}

// attention returns a function from packed queries, keys and values, side by side, to the packed result.
// With the states cut into one piece per head, a single Gather both unpacks and transposes them.
func (b *builder) attention() func(value) value {
	if b.form != "" {
		return b.formedAttention()
	}
	size := b.Width / b.Heads
	heads := b.upTo(b.Ints(b.Heads))

	// [batch, heads, tokens]: the piece that holds each place's query, key and value.
	firstPiece := b.Op("Mul", b.Op("Unsqueeze", b.rows, b.Ints(1)), b.Scalar(3*b.Heads))
	queries := b.Op("Add", firstPiece, b.Reshape(heads, -1, 1))
	keys, values := b.Op("Add", queries, b.Scalar(b.Heads)), b.Op("Add", queries, b.Scalar(2*b.Heads))

	// [packed, heads]: where each row's pieces are in a flattened [batch, heads, tokens].
	column := b.Op("Mod", b.kept, b.length)
	firstPlace := b.Op("Add", b.Op("Mul", b.Op("Sub", b.kept, column), b.Scalar(b.Heads)), column)
	results := b.Op("Add", b.Reshape(firstPlace, -1, 1), b.Op("Mul", heads, b.length))

	bias := b.scoreBias()
	product := b.With(onnxgraph.Int("transB", 1), onnxgraph.Float("alpha", float32(1/math.Sqrt(float64(size)))))
	return func(x value) value {
		pieces := b.Reshape(x, -1, size)
		scores := product.Op("com.microsoft.FusedMatMul", b.Op("Gather", pieces, queries), b.Op("Gather", pieces, keys))
		mixed := b.Op("MatMul", b.Op("Softmax", b.Op("Add", scores, bias)), b.Op("Gather", pieces, values))
		return b.Reshape(b.Op("Gather", b.Reshape(mixed, -1, size), results), -1, b.Width)
	}
}

// scoreBias returns what every layer adds to its [batch, heads, tokens, tokens] attention scores.
func (b *builder) scoreBias() value {
	never := float32(-1e30)
	if b.Type == onnxgraph.Float16 {
		never = -32752 // half the lowest, so that a score can be added
	}
	bias := b.Op("Unsqueeze", b.Op("Where", b.mask, b.Real(b.Type, 0), b.Real(b.Type, never)), b.Ints(1, 2))
	if !b.family.relativeBias {
		return bias
	}
	reach := b.MaxTokens() - 1
	buckets := make([]int, 2*reach+1)
	for i := range buckets {
		buckets[i] = relativeBucket(i - reach)
	}
	columns := b.upTo(b.length)
	distances := b.Op("Sub", b.Op("Add", columns, b.Scalar(reach)), b.Reshape(columns, -1, 1))
	table := b.Op("Transpose", b.Tensor("encoder.relative_attention_bias.weight", 32, b.Heads))
	return b.Op("Add", bias, b.With(onnxgraph.Int("axis", 1)).Op("Gather", table, b.Op("Gather", b.Ints(buckets...), distances)))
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

func (b *builder) writeHead(x value) {
	switch b.head {
	case modelconfig.Embedding:
		if b.firstOnly {
			x = b.Reshape(b.Cast(x, onnxgraph.Float32), -1, 1, b.Width)
			b.Output(hiddenState, x, onnxgraph.Float32, batchAxis, onnxgraph.Axis{Size: 1}, onnxgraph.Axis{Size: b.Width})
			return
		}
		b.outputPerToken(hiddenState, x, 0, onnxgraph.Axis{Size: b.Width})
	case modelconfig.TokenClassification:
		b.outputPerToken(logits, b.Exact(x, b.Layer(b.Width, b.labels, "classifier")), 0, onnxgraph.Axis{Size: b.labels})
	case modelconfig.SequenceClassification:
		x = b.Op(b.family.poolerActivation, b.Exact(x, b.Layer(b.Width, b.Width, b.family.pooler)))
		x = b.Exact(x, b.Layer(b.Width, b.labels, b.family.classifier))
		b.Output(logits, b.Cast(x, onnxgraph.Float32), onnxgraph.Float32, batchAxis, onnxgraph.Axis{Size: b.labels})
	case modelconfig.QuestionAnswering:
		x = b.Exact(x, b.Layer(b.Width, 2, "qa_outputs"))
		for i, name := range []string{startLogits, endLogits} {
			b.outputPerToken(name, b.With(onnxgraph.Int("axis", 1)).Op("Gather", x, b.Scalar(i)), -10000)
		}
	}
}

// outputPerToken unpacks x as an output, with filler at the masked places. A token's value has the axes given.
func (b *builder) outputPerToken(name string, x value, filler float32, axes ...onnxgraph.Axis) {
	shape := []int{1}
	for _, axis := range axes {
		shape = append(shape, axis.Size)
	}
	extra := b.Op("Expand", b.Real(onnxgraph.Float32, filler), b.Ints(shape...))
	x = b.With(onnxgraph.Int("axis", 0)).Op("Concat", extra, b.Cast(x, onnxgraph.Float32))
	rows := b.Op("Where", b.mask, b.Op("Add", b.rows, b.Scalar(1)), b.Scalar(0))
	b.Output(name, b.Op("Gather", x, rows), onnxgraph.Float32, append([]onnxgraph.Axis{batchAxis, tokenAxis}, axes...)...)
}
