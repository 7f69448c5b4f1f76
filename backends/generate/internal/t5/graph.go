package t5

import (
	"fmt"
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
)

type value = onnxgraph.Value

// The names of the graphs' tensors, but for the caches.
const (
	idsName    = "ids"
	memoryName = "memory"
	logitsName = "logits"
)

// The decoder attends to its own tokens, and to the prompt's.
const (
	ownCache    = "own"
	promptCache = "prompt"
)

func lengthsName(cache string) string { return cache + "_lengths" }

// planeNames returns the names of a layer's keys (at an even plane) or values, as an input and as an output.
func planeNames(cache string, plane int) (in, out string) {
	return fmt.Sprintf("%s_%d", cache, plane), fmt.Sprintf("%s_%d_after", cache, plane)
}

var rowAxis = onnxgraph.Axis{Name: "rows"}

// A builder writes one of the two graphs. In both, the states are a matrix with a row for each token: those of one
// prompt, or the latest of each answer. They are fp32 at any precision, since T5's outgrow fp16.
type builder struct {
	*checkpoint.Builder
	*Config
	half bool
}

func (c *Config) builder(graph *checkpoint.Builder) *builder {
	graph.Model = "a " + c.ModelType + " model"
	graph.Spellings = func(name string) []string {
		if name == "shared.weight" { // a file keeps only one of the names of tied weights
			return []string{name, "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"}
		}
		return []string{name}
	}
	b := &builder{graph, c, graph.Type == onnxgraph.Float16}
	b.Type = onnxgraph.Float32
	return b
}

// writeEncoder takes one prompt to what the decoder's layers attend to: the keys and then the values
// of each layer, as [planes × heads, tokens, head size].
func (c *Config) writeEncoder(graph *checkpoint.Builder) {
	b := c.builder(graph)
	ids := b.Input(idsName, onnxgraph.Int32, rowAxis)
	places := b.Op("Range", b.Scalar(0), b.Op("Size", ids), b.Scalar(1))
	bias := b.distanceBias("encoder", b.Op("Sub", places, b.Reshape(places, -1, 1)))

	x := b.embed(ids)
	for i := range b.EncoderLayers {
		at := fmt.Sprintf("encoder.block.%d.layer.", i)
		all := b.project(b.norm(x, at+"0.layer_norm"), at+"0.SelfAttention.q", at+"0.SelfAttention.k", at+"0.SelfAttention.v")
		all = b.With(onnxgraph.Ints("perm", 1, 2, 0, 3)).Op("Transpose", b.Reshape(all, -1, 3, b.Heads, b.HeadSize))
		part := func(i int) value { return b.Op("Gather", all, b.Scalar(i)) }
		scores := b.With(onnxgraph.Int("transB", 1)).Op("com.microsoft.FusedMatMul", part(0), part(1))
		mixed := b.Op("MatMul", b.Op("Softmax", b.Op("Add", scores, bias)), part(2))
		x = b.addMixed(x, b.With(onnxgraph.Ints("perm", 1, 0, 2)).Op("Transpose", mixed), at+"0.SelfAttention.o")
		x = b.feedForward(x, at+"1.")
	}
	var modules []string
	for i := range b.DecoderLayers {
		at := fmt.Sprintf("decoder.block.%d.layer.1.EncDecAttention.", i)
		modules = append(modules, at+"k", at+"v")
	}
	memory := b.project(b.norm(x, "encoder.final_layer_norm"), modules...)
	memory = b.With(onnxgraph.Ints("perm", 1, 0, 2)).Op("Transpose", b.Reshape(memory, 0, -1, b.HeadSize))
	b.Output(memoryName, memory, onnxgraph.Float32, onnxgraph.Axis{Size: len(modules) * b.Heads}, rowAxis, onnxgraph.Axis{Size: b.HeadSize})
}

// writeDecoder takes the latest token of each row to the logits of its next. masked asks for the attention of a GPU.
func (c *Config) writeDecoder(graph *checkpoint.Builder, masked bool) {
	b := c.builder(graph)
	b.FewRows = true
	x := b.embed(b.Input(idsName, onnxgraph.Int32, rowAxis))
	var own, prompt attention
	if masked {
		own, prompt = b.maskedAttentions()
	} else {
		own, prompt = b.raggedAttentions()
	}
	for i := range b.DecoderLayers {
		at := fmt.Sprintf("decoder.block.%d.layer.", i)
		all := b.project(b.norm(x, at+"0.layer_norm"), at+"0.SelfAttention.q", at+"0.SelfAttention.k", at+"0.SelfAttention.v")
		x = b.addMixed(x, own(i, b.Reshape(all, 0, 1, -1)), at+"0.SelfAttention.o")
		query := b.Reshape(b.project(b.norm(x, at+"1.layer_norm"), at+"1.EncDecAttention.q"), 0, 1, -1)
		x = b.addMixed(x, prompt(i, query), at+"1.EncDecAttention.o")
		x = b.feedForward(x, at+"2.")
	}
	x = b.norm(x, "decoder.final_layer_norm")
	if *b.Scaled {
		x = b.Op("Mul", x, b.Real(b.Type, float32(1/math.Sqrt(float64(b.Width)))))
	}
	head := "lm_head"
	if b.Tied && !b.Has(head+".weight") {
		head = "shared"
	}
	if b.Quantized {
		x = b.Balanced(x, b.Layer(b.Width, b.VocabularySize, head))
	} else {
		x = b.linear(x, b.Width, b.VocabularySize, head)
	}
	b.Output(logitsName, x, onnxgraph.Float32, rowAxis, onnxgraph.Axis{Size: b.VocabularySize})
}

func (b *builder) embed(ids value) value {
	return b.Op("Gather", b.Tensor("shared.weight", b.VocabularySize, b.Width), ids)
}

func (b *builder) norm(x value, module string) value {
	return b.With(onnxgraph.Float("epsilon", b.Epsilon)).Op("SimplifiedLayerNormalization", x, b.Tensor(module+".weight", b.Width))
}

// linear applies some modules side by side, at the step's precision.
func (b *builder) linear(x value, in, outEach int, modules ...string) value {
	if !b.half {
		return b.Linear(x, b.Layer(in, outEach, modules...))
	}
	b.Type = onnxgraph.Float16
	defer func() { b.Type = onnxgraph.Float32 }()
	return b.Cast(b.Linear(b.Cast(x, b.Type), b.Layer(in, outEach, modules...)), onnxgraph.Float32)
}

// project makes queries, keys or values.
func (b *builder) project(x value, modules ...string) value {
	return b.linear(x, b.Width, b.Heads*b.HeadSize, modules...)
}

func (b *builder) addMixed(x, mixed value, module string) value {
	size := b.Heads * b.HeadSize
	return b.Op("Add", x, b.linear(b.Reshape(mixed, -1, size), size, b.Width, module))
}

func (b *builder) feedForward(x value, at string) value {
	normed := b.norm(x, at+"layer_norm")
	activate := onnxgraph.Activations[b.Activation]
	expand := func(module string) value { return b.linear(normed, b.Width, b.InnerWidth, at+"DenseReluDense."+module) }
	var inner value
	if *b.Gated {
		inner = b.Op("Mul", activate(&b.Graph, expand("wi_0")), expand("wi_1"))
	} else {
		inner = activate(&b.Graph, expand("wi"))
	}
	// The huge values arise here, so this layer is never in fp16, as in transformers.
	return b.Op("Add", x, b.Linear(inner, b.Layer(b.InnerWidth, b.Width, at+"DenseReluDense.wo")))
}

// distanceBias returns what each head adds to its scores, along a new first axis. All layers of a stack share it.
func (b *builder) distanceBias(stack string, distances value) value {
	buckets := make([]int, 2*b.MaxDistance+1)
	for i := range buckets {
		buckets[i] = b.bucket(i-b.MaxDistance, stack == "encoder")
	}
	table := b.Tensor(stack+".block.0.layer.0.SelfAttention.relative_attention_bias.weight", b.Buckets, b.Heads)
	byDistance := b.Op("Transpose", b.Op("Gather", table, b.Ints(buckets...)))
	indices := b.Op("Clip", b.Op("Add", distances, b.Scalar(b.MaxDistance)), b.Scalar(0), b.Scalar(2*b.MaxDistance))
	return b.With(onnxgraph.Int("axis", 1)).Op("Gather", byDistance, indices)
}

// bucket sorts the distance from a query to a key. Half of a direction's buckets hold one distance each, and the
// others widen up to MaxDistance. The roundings are PyTorch's, since some distances lie exactly on a border.
func (c *Config) bucket(distance int, bothWays bool) int {
	count := c.Buckets
	first := 0
	if bothWays {
		count /= 2
		if distance > 0 {
			first = count
			distance = -distance
		}
	}
	back := max(-distance, 0)
	exact := count / 2
	if back < exact {
		return first + back
	}
	reach := float32(math.Log(float64(float32(back)/float32(exact)))) / float32(math.Log(float64(c.MaxDistance)/float64(exact)))
	return first + min(exact+int(reach*float32(count-exact)), count-1)
}
