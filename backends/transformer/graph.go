package transformer

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

type value = onnxgraph.Value

var batchAxis, tokenAxis = onnxgraph.Axis{Name: "batch"}, onnxgraph.Axis{Name: "tokens"}

// A builder writes one model's graph.
//
// The graph's states are one matrix, with a row for each real token of the batch: the packed tokens. Nine tenths of the
// time goes to linear layers, so padding then costs almost nothing. Go computes the indices that lead between the
// packed tokens and the batch's rectangle, in packing.go.
type builder struct {
	*checkpoint.Builder
	*architecture
	// indices are the inputs that Go computes, by name.
	indices map[string]value
}

// write adds the model to an empty graph.
func (a *architecture) write(graph *checkpoint.Builder) {
	// Checkpoints that came from TensorFlow call a norm's weight and bias gamma and beta.
	oldNames := strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")
	graph.Spellings = func(name string) []string {
		old := oldNames.Replace(name)
		return []string{a.family.prefix + name, name, a.family.prefix + old, old}
	}
	graph.Biases = !a.family.rotary
	graph.Model = fmt.Sprintf("a %s model with the %s head", a.ModelType, a.head)
	b := &builder{Builder: graph, architecture: a}
	if a.family.takesImages {
		b.writeViT()
		return
	}
	b.declareInputs()
	if a.family.rotary {
		b.writeHead(b.encodeModern())
	} else {
		b.writeHead(b.encode(b.embed()))
	}
}

func (b *builder) declareInputs() {
	for _, in := range b.inputs() {
		b.Input(in.name, onnxgraph.Int64, batchAxis, tokenAxis)
	}
	types := map[tensor.DType]onnxgraph.Type{
		tensor.Int64: onnxgraph.Int64, tensor.Int32: onnxgraph.Int32, tensor.FP32: onnxgraph.Float32, tensor.Bool: onnxgraph.Bool,
	}
	b.indices = map[string]value{}
	for _, index := range b.neededIndices() {
		var axes []onnxgraph.Axis
		for _, axis := range b.declareIndex(index).Axes {
			axes = append(axes, onnxgraph.Axis{Name: axis.Name})
		}
		b.indices[index.name] = b.Input(index.name, types[index.dtype], axes...)
		if index.isPerToken() && len(axes) > 1 {
			b.indices[index.name] = b.Reshape(b.indices[index.name], -1)
		}
	}
}

// index returns one of the neededIndices.
func (b *builder) index(i *index) value {
	if b.indices[i.name] == "" {
		panic("transformer: the graph reads " + i.name + ", which is not among its needed indices")
	}
	return b.indices[i.name]
}

// mask returns a bool for each place of the rectangle: whether it has a real token.
func (b *builder) mask() value {
	return b.Op("Not", b.Op("Equal", attentionMask, b.Scalar(0)))
}

func (b *builder) embed() value {
	lookUp := func(table string, size int, indices *index) value {
		return b.Op("Gather", b.Tensor("embeddings."+table+"_embeddings.weight", size, b.Width), b.index(indices))
	}
	x := lookUp("word", b.Vocabulary, packedIDs)
	if b.family.hasTokenTypes {
		x = b.Op("Add", x, lookUp("token_type", b.TokenTypes, packedTypes))
	}
	return b.normOfSum(x, lookUp("position", b.Positions(), positions), "embeddings.LayerNorm")
}

// encode returns the last layer's states: of every packed token, or of each first token.
func (b *builder) encode(x value) value {
	attend := b.attention()
	names := b.family.layer
	for i := range b.Layers {
		at := fmt.Sprintf(names.prefix, i)
		projection := b.Layer(b.Width, b.Width, at+names.query, at+names.key, at+names.value)
		mixed, mix := attend(x, projection, b.Layer(b.Width, b.Width, at+names.mix))
		x, mixed = b.keepWhatIsRead(i, x, mixed)
		x, _ = b.addAndNorm(x, mixed, mix, at+names.mixNorm)

		inner := b.activated(x, b.Layer(b.Width, b.InnerWidth, at+names.expand))
		x, _ = b.addAndNorm(x, inner, b.Layer(b.InnerWidth, b.Width, at+names.shrink), at+names.lastNorm)
	}
	return x
}

// keepWhatIsRead drops all but the first tokens after the last layer's attention, if nothing reads the others.
// That spares three quarters of a layer.
func (b *builder) keepWhatIsRead(layer int, x, mixed value) (_, _ value) {
	if layer < b.Layers-1 || b.reads != firstToken {
		return x, mixed
	}
	return b.Op("Gather", x, b.index(firstTokens)), b.Op("Gather", mixed, b.index(firstTokens))
}

func (b *builder) writeHead(x value) {
	if b.averages() {
		x = b.average(x)
	}
	if b.family.rotary && b.head != modelconfig.Embedding {
		x = b.modernHead(x)
	}
	switch b.head {
	case modelconfig.Embedding:
		if b.hasTokenAxis() {
			b.outputPerToken(hiddenState, x, 0, onnxgraph.Axis{Size: b.Width})
			return
		}
		x = b.Reshape(b.Cast(x, onnxgraph.Float32), -1, 1, b.Width)
		b.Output(hiddenState, x, onnxgraph.Float32, batchAxis, onnxgraph.Axis{Size: 1}, onnxgraph.Axis{Size: b.Width})
	case modelconfig.TokenClassification:
		b.outputPerToken(logits, b.Exact(x, b.Layer(b.Width, b.labels, "classifier")), 0, onnxgraph.Axis{Size: b.labels})
	case modelconfig.SequenceClassification:
		if b.family.pooler != "" {
			x = b.Op(b.family.poolerActivation, b.Exact(x, b.Layer(b.Width, b.Width, b.family.pooler)))
		}
		x = b.Exact(x, b.Layer(b.Width, b.labels, b.family.classifier))
		b.Output(logits, b.Cast(x, onnxgraph.Float32), onnxgraph.Float32, batchAxis, onnxgraph.Axis{Size: b.labels})
	case modelconfig.QuestionAnswering:
		x = b.Exact(x, b.Layer(b.Width, 2, cmp.Or(b.family.answerer, "qa_outputs")))
		for i, name := range []string{startLogits, endLogits} {
			b.outputPerToken(name, b.With(onnxgraph.Int("axis", 1)).Op("Gather", x, b.Scalar(i)), -10000)
		}
	}
}

// averages reports whether the graph takes the mean of each row's tokens itself. An embedding model leaves that to the
// engine's patch, unless its form is for CUDA.
func (a *architecture) averages() bool {
	return a.reads == meanToken && (a.fuses() || a.head != modelconfig.Embedding)
}

// hasTokenAxis reports whether the graph has an output for each token.
func (a *architecture) hasTokenAxis() bool { return a.reads != firstToken && !a.averages() }

// average returns the mean of each row's real tokens, as one product with the packed tokens.
func (b *builder) average(x value) value {
	shares := b.index(tokenShares)
	rows := b.Reshape(b.upTo(b.Op("Shape", shares)), -1, 1)
	weights := b.Op("Where", b.Op("Equal", rows, b.index(tokenOwners)), b.Reshape(b.Cast(shares, b.Type), -1, 1), b.Real(b.Type, 0))
	// A weight of zero would still let through a NaN of a token that does not count, such as a filler's.
	counts := b.Op("GreaterOrEqual", b.Reshape(b.index(tokenOwners), -1, 1), b.Scalar(0))
	x = b.Op("Where", counts, x, b.Real(b.Type, 0))
	return b.Op("Slice", b.Op("MatMul", weights, x), b.Ints(0), b.Op("Shape", b.index(firstTokens)))
}

// upTo counts from 0 to below n, which is a vector of one.
func (b *builder) upTo(n value) value {
	return b.Op("Range", b.Scalar(0), b.Op("Squeeze", n), b.Scalar(1))
}

// outputPerToken unpacks x as an output, with filler at the masked places. A token's value has the axes given.
func (b *builder) outputPerToken(name string, x value, filler float32, axes ...onnxgraph.Axis) {
	shape := []int{1}
	for _, axis := range axes {
		shape = append(shape, axis.Size)
	}
	extra := b.Op("Expand", b.Real(onnxgraph.Float32, filler), b.Ints(shape...))
	x = b.With(onnxgraph.Int("axis", 0)).Op("Concat", extra, b.Cast(x, onnxgraph.Float32))
	rows := b.Op("Where", b.mask(), b.Op("Add", b.index(rectangle), b.Scalar(1)), b.Scalar(0))
	b.Output(name, b.Op("Gather", x, rows), onnxgraph.Float32, append([]onnxgraph.Axis{batchAxis, tokenAxis}, axes...)...)
}
