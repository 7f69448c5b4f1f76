package transformer

import (
	"cmp"
	"fmt"
	"io"
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

var modernFamily = family{
	class: "ModernBert", prefix: "model.", normsFirst: true, rotary: true, classifier: "classifier", answerer: "classifier",
}

// The two types of layer, as config.json names them.
const globalLayer, localLayer = "full_attention", "sliding_attention"

// modern is what config.json says of a ModernBERT.
type modern struct {
	ModernActivation string  `json:"hidden_activation"`
	ModernEpsilon    float32 `json:"norm_eps"`
	// Window is twice the distance up to which a token sees others in a local layer.
	Window int `json:"local_attention"`

	ClassifierPooling    string `json:"classifier_pooling"`
	ClassifierActivation string `json:"classifier_activation"`
	ClassifierBias       bool   `json:"classifier_bias"`

	// transformers 4 writes these.
	GlobalEvery int     `json:"global_attn_every_n_layers"`
	GlobalTheta float64 `json:"global_rope_theta"`
	LocalTheta  float64 `json:"local_rope_theta"`

	// transformers 5 writes these, which then hold instead.
	LayerTypes []string            `json:"layer_types"`
	Rotations  map[string]rotation `json:"rope_parameters"`
}

type rotation struct {
	Type  string  `json:"rope_type"`
	Theta float64 `json:"rope_theta"`
}

// setModernDefaults sets the values that transformers takes where the file is silent.
func (a *architecture) setModernDefaults() {
	a.Vocabulary = 50368
	a.InnerWidth = 1152
	a.Layers = 22
	a.modern = modern{
		ModernActivation: "gelu", ModernEpsilon: 1e-5, Window: 128, ClassifierPooling: "cls", ClassifierActivation: "gelu",
		GlobalEvery: 3, GlobalTheta: 160_000, LocalTheta: 10_000,
	}
}

func (m modern) layerType(layer int) string {
	switch {
	case m.LayerTypes != nil:
		return m.LayerTypes[layer]
	case layer%m.GlobalEvery == 0:
		return globalLayer
	}
	return localLayer
}

func (m modern) theta(layerType string) float64 {
	if layerType == globalLayer {
		return cmp.Or(m.Rotations[layerType].Theta, m.GlobalTheta)
	}
	return cmp.Or(m.Rotations[layerType].Theta, m.LocalTheta)
}

// reach is the distance up to which a token sees others in a local layer.
func (m modern) reach() int { return m.Window / 2 }

func (a *architecture) checkModern() error {
	if !a.family.rotary {
		return nil
	}
	for _, layerType := range a.LayerTypes {
		if layerType != globalLayer && layerType != localLayer {
			return fmt.Errorf("layer_types has %.40q, expected %s or %s", layerType, globalLayer, localLayer)
		}
	}
	for _, layerType := range []string{globalLayer, localLayer} {
		if kind := a.Rotations[layerType].Type; kind != "" && kind != "default" {
			return fmt.Errorf("rope_type is %.40q, and only default is implemented", kind)
		}
		if a.theta(layerType) <= 0 {
			return fmt.Errorf("the rope_theta of %s is %v, expected a number above 0", layerType, a.theta(layerType))
		}
	}
	switch pooling := reading(a.ClassifierPooling); {
	case a.LayerTypes != nil && len(a.LayerTypes) != a.Layers:
		return fmt.Errorf("layer_types has %d entries for %d layers", len(a.LayerTypes), a.Layers)
	case a.LayerTypes == nil && a.GlobalEvery < 1:
		return fmt.Errorf("global_attn_every_n_layers is %d, expected at least 1", a.GlobalEvery)
	case a.Window < 2 || a.Window > 1<<17:
		return fmt.Errorf("local_attention is %d, expected 2 to %d", a.Window, 1<<17)
	case a.Heads > 0 && a.headSize()%2 != 0:
		return fmt.Errorf("a head has %d numbers, and rotating them needs an even count", a.headSize())
	case a.head == modelconfig.SequenceClassification && pooling != firstToken && pooling != meanToken:
		return fmt.Errorf("classifier_pooling is %.40q, expected cls or mean", a.ClassifierPooling)
	}
	return nil
}

// encodeModern returns the last states: of every packed token, or of each first token.
func (b *builder) encodeModern() value {
	mixers := b.modernMixers()
	rotations := map[string]func(value) value{globalLayer: b.rotation(globalLayer), localLayer: b.rotation(localLayer)}

	x := b.Op("Gather", b.Tensor("embeddings.tok_embeddings.weight", b.Vocabulary, b.Width), b.index(packedIDs))
	x = b.norm(x, "embeddings.norm")
	normed := x // the first layer has no norm of its own
	for i := range b.Layers {
		at := fmt.Sprintf("layers.%d.", i)
		projection := b.Layer(b.Width, 3*b.Width, at+"attn.Wqkv")
		rotate := rotations[b.layerType(i)]
		part := func(index int) value { return b.Linear(normed, b.Part(projection, index, 3)) }
		mixed := mixers[b.layerType(i)](rotate(part(0)), rotate(part(1)), part(2))
		x, mixed = b.keepWhatIsRead(i, x, mixed)
		normed, x = b.addAndNorm(x, mixed, b.Layer(b.Width, b.Width, at+"attn.Wo"), at+"mlp_norm")

		expand := b.Layer(b.Width, 2*b.InnerWidth, at+"mlp.Wi")
		inner := b.Op("Mul", b.activated(normed, b.Part(expand, 0, 2)), b.Linear(normed, b.Part(expand, 1, 2)))
		nextNorm := fmt.Sprintf("layers.%d.attn_norm", i+1)
		if i == b.Layers-1 {
			nextNorm = "final_norm"
		}
		normed, x = b.addAndNorm(x, inner, b.Layer(b.InnerWidth, b.Width, at+"mlp.Wo"), nextNorm)
	}
	return normed
}

// modernHead is the part that all of ModernBERT's heads share. Their last layer, which follows, has a bias.
func (b *builder) modernHead(x value) value {
	b.Biases = b.ClassifierBias
	x = b.Exact(x, b.Layer(b.Width, b.Width, "head.dense"))
	b.Biases = true
	return b.norm(onnxgraph.Activations[b.ClassifierActivation](&b.Graph, x), "head.norm")
}

// modernMixers returns one for each type of layer.
func (b *builder) modernMixers() map[string]mixer {
	if b.form == packedForm {
		near := b.Op("LessOrEqual", b.Op("Abs", b.packedDistances()), b.Cast(b.Scalar(b.reach()), onnxgraph.Int32))
		return map[string]mixer{globalLayer: b.packedMixer(""), localLayer: b.packedMixer(b.Op("Unsqueeze", b.hide(near), b.Ints(1)))}
	}
	bias := b.Op("Unsqueeze", b.hide(b.index(windowSeen)), b.Ints(1))
	inWindows := b.tiledMixer(b.index(windowQueries), b.index(windowKeys), b.index(windowResults), bias)
	local := func(queries, keys, values value) value {
		return inWindows(b.With(onnxgraph.Int("axis", 1)).Op("Concat", queries, keys, values))
	}
	if b.form == fusedForm { // where the operator of streamingMixer would need cuDNN
		bias := b.Op("Unsqueeze", b.hide(b.index(closedSeen)), b.Ints(1, 2))
		square := b.With(onnxgraph.Int("axis", 0)).Op("Concat", b.With(onnxgraph.Int("start", 3)).Op("Shape", bias), b.Ints(1))
		return map[string]mixer{globalLayer: b.packedMixer(b.Op("Expand", bias, square)), localLayer: local}
	}
	return map[string]mixer{globalLayer: b.streamingMixer(), localLayer: local}
}

// streamingMixer attends within whole rows, and holds no matrix of scores: one of 8,192 tokens would take 3 GB.
//
// ONNX Runtime's operator works so only if it has no mask. So each head gets more channels, in which the product of a
// query and a key is the mask's bias.
func (b *builder) streamingMixer() mixer {
	const added = 8 // CUDA's fast kernels take multiples of this
	size := b.headSize()
	rows := b.index(rectangle)
	shape := b.With(onnxgraph.Int("axis", 0)).Op("Concat", b.Op("Shape", rows), b.Ints(b.Heads, added))
	channels := func(x value) value { return b.Op("Expand", x, shape) }
	forQueries := channels(b.Real(b.Type, 1.0/added))
	forValues := channels(b.Real(b.Type, 0))
	forKeys := channels(b.Op("Unsqueeze", b.hide(b.mask()), b.Ints(2, 3)))
	widen := func(x, more value) value {
		x = b.Op("Gather", b.Reshape(x, -1, b.Heads, size), rows)
		return b.Reshape(b.With(onnxgraph.Int("axis", 3)).Op("Concat", x, more), 0, 0, -1)
	}
	operator := b.With(onnxgraph.Int("num_heads", b.Heads), onnxgraph.Float("scale", b.scoreScale()))
	return func(queries, keys, values value) value {
		mixed := operator.Op("com.microsoft.MultiHeadAttention", widen(queries, forQueries), widen(keys, forKeys), widen(values, forValues))
		mixed = b.Op("Gather", b.Reshape(mixed, -1, b.Heads, size+added), b.index(tokenPlaces))
		return b.Reshape(b.Op("Slice", mixed, b.Ints(0), b.Ints(size), b.Ints(2)), -1, b.Width)
	}
}

// rotation returns a function that turns packed queries or keys by their positions.
func (b *builder) rotation(layerType string) func(value) value {
	cosines := b.angles(layerType, math.Cos)
	sines := b.angles(layerType, math.Sin)
	places := b.Reshape(b.index(positions), 1, -1)
	operator := b.With(onnxgraph.Int("num_heads", b.Heads), onnxgraph.Int("is_packed_batching", 1))
	return func(x value) value {
		return b.Reshape(operator.Op("com.microsoft.RotaryEmbedding", b.Reshape(x, 1, -1, b.Width), places, cosines, sines), -1, b.Width)
	}
}

// angles adds a table with a function of the angle for each position and pair of channels. The roundings are PyTorch's.
func (b *builder) angles(layerType string, function func(float64) float64) value {
	pairs := b.headSize() / 2
	typ := b.Type
	return b.Weight(typ, []int{b.Positions(), pairs}, func(w io.Writer) error {
		table := make([]float32, b.Positions()*pairs)
		for pair := range pairs {
			speed := 1 / float32(math.Pow(b.theta(layerType), float64(float32(pair)/float32(pairs))))
			for position := range b.Positions() {
				table[position*pairs+pair] = float32(function(float64(float32(position) * speed)))
			}
		}
		_, err := w.Write(onnxgraph.AppendFloats(nil, typ, table...))
		return err
	})
}
