package nn

import (
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// AttentionConfig describes the attention that the layers of a stack share.
//
// Only the combinations that some family needs are implemented, and SelfAttention panics at any other:
//   - Text has scaled scores, with a Bias, or with RotaryTheta and perhaps Reach, or with none of them.
//   - An Image has scaled scores and nothing else.
//   - Both halves of a Seq2Seq have Unscaled scores, and a Bias in self-attention.
type AttentionConfig struct {
	// Layers is the number of layers in the stack.
	Layers          int
	Heads, HeadSize int
	// Unscaled leaves out the division of the scores by the root of HeadSize.
	Unscaled bool
	// Bias, if not nil, is added to the scores.
	Bias *RelativeBias
	// RotaryTheta, if not 0, is the base of the angles by which queries and keys are turned for their positions.
	RotaryTheta float64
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
}

// SelfAttention returns attention among the tokens of each text or image. In a decoder, a token sees those before it.
func (m Module) SelfAttention(config AttentionConfig) Attention {
	a := attentionBuilder{m.graph, config}
	if !a.isImplemented() {
		panic("nn: this combination of settings is not implemented for the model's input: see AttentionConfig")
	}
	return Attention{a, a.chooseKernel()}
}

// CrossAttention returns the attention of a Seq2Seq's decoder to the keys and values that the encoder made of the prompt.
func (m Module) CrossAttention(config AttentionConfig) Attention {
	a := attentionBuilder{m.graph, config}
	return Attention{a, a.crossKernel()}
}

// Forward returns what one layer's attention adds to the states. projection gives the queries, keys and values side by
// side, or in cross-attention only the queries. output is the linear layer after the heads.
func (a Attention) Forward(layer int, x Value, projection, output Linear) Update {
	update := Update{input: a.kernel.attend(layer, x, projection), last: output}
	if a.kernel.omitsValueBias {
		update.last = output.absorbBias(partOf(projection.biases, 2, 3))
	}

	// If only the first tokens are read, the others are dropped after the last attention: three quarters of a layer.
	b := a.builder
	if layer == b.Layers-1 && b.pooling == FirstToken {
		update.selectTokens = func(x Value) Value { return b.firstTokens(x, b.width()) }
		update.input = update.selectTokens(update.input)
	}
	return update
}

func (a attentionBuilder) isImplemented() bool {
	biased := a.Bias != nil
	rotary := a.RotaryTheta != 0
	switch {
	case a.Reach != 0 && !rotary:
		return false
	case a.layout == textLayout:
		return !a.Unscaled && (!biased || !rotary)
	case a.layout == imageLayout:
		return !a.Unscaled && !biased && !rotary
	}
	return a.Unscaled && biased && !rotary
}

// chooseKernel returns the self-attention for the graph's layout and form.
func (a attentionBuilder) chooseKernel() kernel {
	switch {
	case a.layout == decodingLayout:
		return a.cachedKernel()
	case a.RotaryTheta != 0:
		return a.rotaryKernel()
	case a.form == kernelForm:
		return a.ownKernel()
	case a.layout == imageLayout:
		return a.imageKernel()
	case a.layout == promptLayout:
		return a.promptKernel()
	case a.form == packedForm:
		return a.packedKernel()
	case a.form == paddedForm:
		return a.paddedKernel()
	}
	return a.tiledKernel()
}

// rotaryKernel makes queries, keys and values with a product each, since the first two are turned before they are mixed.
func (a attentionBuilder) rotaryKernel() kernel {
	mix := a.chooseRotaryMixer()
	rotate := a.rotation()
	return kernel{attend: func(_ int, x Value, projection Linear) Value {
		queries := rotate(projection.part(0, 3).Forward(x))
		keys := rotate(projection.part(1, 3).Forward(x))
		return mix(queries, keys, projection.part(2, 3).Forward(x))
	}}
}

// chooseRotaryMixer returns a mixer that holds no matrix of scores for a whole row, since rotary models take long
// texts: such a matrix for 8,192 tokens would take 3 GB.
func (a attentionBuilder) chooseRotaryMixer() mixer {
	if a.form == kernelForm {
		return a.ownMixer()
	}
	if a.form == packedForm {
		return a.packedMixer(a.packedBias())
	}
	rows := a.index(rectangle)
	switch {
	case a.Reach != 0:
		return a.windowMixer()
	case a.form == fusedForm: // where the operator of streamingMixer would need cuDNN
		return a.packedMixer(a.packedMaskBias())
	}
	return a.streamingMixer(rows)
}

func (a attentionBuilder) width() int { return a.Heads * a.HeadSize }

func (a attentionBuilder) scoreScale() float32 {
	if a.Unscaled {
		return 1
	}
	return float32(1 / math.Sqrt(float64(a.HeadSize)))
}

// dotProduct is attention itself: softmax(queries · keysᵀ × scale + bias) · values.
// The last two axes of each operand are its tokens and a head's channels.
func (a attentionBuilder) dotProduct(queries, keys, values, bias Value) Value {
	attributes := []onnxir.Attribute{onnxir.Int("transB", 1)}
	if !a.Unscaled {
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
