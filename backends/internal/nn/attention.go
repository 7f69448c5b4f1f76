package nn

import (
	"cmp"
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// AttentionConfig describes the attention that the layers of a stack share.
//
// Only the combinations that some family needs are implemented, and SelfAttention panics at any other:
//   - Text has a Bias, or else any of Rotary, Causal and Reach. Reach, KeyHeads and Scale need one of the first two,
//     and HeadNorms needs Rotary.
//   - An Image has none of those.
//   - Both halves of a Seq2Seq have a Scale, and a Bias in self-attention.
type AttentionConfig struct {
	// Layers is the number of layers in the stack.
	Layers          int
	Heads, HeadSize int
	// KeyHeads, if not 0, is the number of heads that the keys and the values have. Each serves a group of the queries' heads.
	KeyHeads int
	// Scale, if not 0, multiplies the scores. Otherwise they are divided by the root of HeadSize.
	Scale float32
	// Bias, if not nil, is added to the scores.
	Bias *RelativeBias
	// HeadNorms, if not nil, returns the norms that each head of a layer's queries and keys goes through first.
	HeadNorms func(layer int) (queries, keys RMSNorm)
	// Rotary, if not nil, turns the queries and the keys by their positions.
	Rotary *Rotary
	// Causal hides from each token of a text those after it.
	Causal bool
	// Reach, if not 0, is the distance up to which a token sees others. A model has one such distance at most.
	Reach int
}

// Attention is multi-head attention. It holds what a stack's layers share, such as masks, and is given their weights.
type Attention struct {
	builder attentionBuilder
	kernel  kernel
}

// A kernel is one way to compute attention.
type kernel struct {
	// attend projects x, and returns each token's mixture of values, with the heads side by side.
	attend func(layer int, x Value, projection Linear) Value
	// omitsValueBias says that attend leaves the values' bias for the next layer to add.
	omitsValueBias bool
}

// A mixer takes queries, keys and values to the mixture of the values. All four have a row for each token.
type mixer func(queries, keys, values Value) Value

// An attentionBuilder adds the operators of one attention to a graph.
type attentionBuilder struct {
	*graph
	AttentionConfig
	// segments, if not nil, are what the builder's indices describe, in place of the batch's rows.
	segments *segments
}

// SelfAttention returns attention among the tokens of each text or image. In a decoder, a token sees those before it.
func (m Module) SelfAttention(config AttentionConfig) Attention {
	a := attentionBuilder{graph: m.graph, AttentionConfig: config}
	if !a.isImplemented() {
		panic("nn: this combination of settings is not implemented for the model's input: see AttentionConfig")
	}
	return Attention{a, a.chooseKernel()}
}

// CrossAttention returns the attention of a Seq2Seq's decoder to the keys and values that the encoder made of the prompt.
func (m Module) CrossAttention(config AttentionConfig) Attention {
	a := attentionBuilder{graph: m.graph, AttentionConfig: config}
	return Attention{a, a.crossKernel()}
}

// Forward returns what one layer's attention adds to the states. projection gives the queries, keys and values side by
// side, or in cross-attention only the queries. output is the linear layer after the heads.
func (a Attention) Forward(layer int, x Value, projection, output Linear) Update {
	update := Update{input: a.kernel.attend(layer, x, projection), last: output}
	if a.kernel.omitsValueBias {
		update.last = output.absorbBias(partOf(projection.biases, 2, 3))
	}
	update.input = a.Kept(layer, update.input)
	update.selectTokens = func(x Value) Value { return a.Kept(layer, x) }
	return update
}

// Kept returns those of x's tokens that go on after a layer's attention. If only one token of each row is read, the
// others are dropped after the last attention, which saves three quarters of a layer.
func (a Attention) Kept(layer int, x Value) Value {
	if b := a.builder; layer == b.Layers-1 && b.pooling.readsOneToken() {
		return b.pooledTokens(x, b.width())
	}
	return x
}

func (a attentionBuilder) isImplemented() bool {
	biased := a.Bias != nil
	switch {
	case a.HeadNorms != nil && a.Rotary == nil:
		return false
	case a.isRotaryOrCausal():
		return a.layout == textLayout && !biased
	case a.Reach != 0 || a.KeyHeads != 0:
		return false
	case a.layout == textLayout:
		return a.Scale == 0
	case a.layout == imageLayout:
		return a.Scale == 0 && !biased
	}
	return a.Scale != 0 && biased
}

func (a attentionBuilder) isRotaryOrCausal() bool { return a.Rotary != nil || a.Causal }

// maxTiledTokens is the length of the longest row for which tiledKernel, which holds all scores, is worth its memory.
const maxTiledTokens = 1024

// chooseKernel returns the self-attention for the graph's layout and form.
func (a attentionBuilder) chooseKernel() kernel {
	switch {
	case a.layout == decodingLayout:
		return a.cachedKernel()
	case a.form == kernelForm:
		return a.ownKernel()
	case a.isRotaryOrCausal():
		a.needsVendorOperators = true
		return a.longKernel()
	case a.layout == imageLayout:
		return a.imageKernel()
	case a.layout == promptLayout:
		return a.promptKernel()
	case a.form == packedForm:
		return a.packedKernel()
	case a.form == paddedForm:
		return a.paddedKernel()
	case a.Bias == nil && a.text.MaxTokens > maxTiledTokens:
		return a.longKernel()
	}
	return a.tiledKernel()
}

// groupSize returns how many heads of the queries share each head of the keys.
func (a attentionBuilder) groupSize() int { return a.Heads / cmp.Or(a.KeyHeads, a.Heads) }

func (a attentionBuilder) width() int { return a.Heads * a.HeadSize }

func (a attentionBuilder) scoreScale() float32 {
	return cmp.Or(a.Scale, float32(1/math.Sqrt(float64(a.HeadSize))))
}

// dotProduct is attention itself: softmax(queries · keysᵀ × scale + bias) · values.
// The last two axes of each operand are its tokens and a head's channels.
func (a attentionBuilder) dotProduct(queries, keys, values, bias Value) Value {
	attributes := []onnxir.Attribute{onnxir.Int("transB", 1)}
	if a.Scale != 1 {
		attributes = append(attributes, onnxir.Float("alpha", a.scoreScale()))
	}
	scores := a.With(attributes...).Op("com.microsoft.FusedMatMul", queries, keys)
	return a.weighValues(scores, bias, values)
}

// weighValues returns softmax(scores + bias) · values. bias may be empty.
func (a attentionBuilder) weighValues(scores, bias, values Value) Value {
	return a.Op("MatMul", a.Op("Softmax", a.addBias(scores, bias)), values)
}

// hide returns a bias that leaves the scores alone where seen is true, and elsewhere makes their weights zero.
func (g *graph) hide(seen Value) Value {
	never := float32(-1e30)
	if g.stateType == onnxir.Float16 {
		never = -32752 // half the lowest, so that a score can be added
	}
	return g.Op("Where", seen, g.real(0), g.real(never))
}

// distances takes [rows, tokens] places to how far each key lies after each query, as [rows, queries, keys].
func (g *graph) distances(places Value) Value {
	return g.Op("Sub", g.unsqueeze(places, 1), g.unsqueeze(places, 2))
}

// rectangleBias returns what is added to the [batch, heads, tokens, tokens] scores of padded texts.
func (a attentionBuilder) rectangleBias() Value {
	bias := a.unsqueeze(a.hide(a.mask()), 1, 2)
	if a.Bias == nil {
		return bias
	}
	columns := a.Reshape(a.countAlong(a.shapeFrom(AttentionMask, 1)), 1, -1)
	distances := a.Op("Squeeze", a.Cast(a.distances(columns), onnxir.Int32), a.Ints(0))
	return a.Op("Add", bias, a.Bias.inText(distances))
}
