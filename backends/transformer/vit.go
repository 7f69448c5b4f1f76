package transformer

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/tensor"
)

const pixelValues = "pixel_values"

var vitFamily = family{
	class: "ViT", prefix: "vit.", takesImages: true, normsFirst: true, classifier: "classifier",
	layer: layerNames{
		"encoder.layer.%d.", "attention.attention.query", "attention.attention.key", "attention.attention.value",
		"attention.output.dense", "layernorm_before", "intermediate.dense", "output.dense", "layernorm_after",
	},
}

// patches is what config.json says of an image model's input. Its tokens are the patches, after one for the whole.
type patches struct {
	Image       sides `json:"image_size"`
	Patch       sides `json:"patch_size"`
	Channels    int   `json:"num_channels"`
	QueryBiases bool  `json:"qkv_bias"`
}

var usualPatches = patches{Image: sides{224, 224}, Patch: sides{16, 16}, Channels: 3, QueryBiases: true}

// sides are a height and a width, which a file may give as one number.
type sides [2]int

func (s *sides) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &s[0]) == nil {
		s[1] = s[0]
		return nil
	}
	return json.Unmarshal(data, (*[2]int)(s))
}

func (p patches) tokens() int { return 1 + p.Image[0]/p.Patch[0]*(p.Image[1]/p.Patch[1]) }

// checkImages refuses a head for the other sort of input, and sizes that make no patches.
func (a *architecture) checkImages() error {
	if a.head != modelconfig.Embedding && a.family.takesImages != (a.head == modelconfig.ImageClassification) {
		return fmt.Errorf("a %s model cannot have the head %s", a.ModelType, a.head)
	}
	if !a.family.takesImages {
		return nil
	}
	for axis, size := range a.Image {
		if patch := a.Patch[axis]; patch < 1 || patch > size || size > 1<<12 {
			return fmt.Errorf("image_size is %v and patch_size is %v, expected a patch within an image of at most %d", a.Image, a.Patch, 1<<12)
		}
	}
	if a.Channels < 1 || a.Channels > 1<<8 {
		return fmt.Errorf("num_channels is %d, expected 1 to %d", a.Channels, 1<<8)
	}
	return nil
}

// imageSignature is that of a step whose model takes images.
func (c *config) imageSignature(site *dag.Site, folder checkpoint.Folder, a *architecture) dag.Signature {
	declare := func(name string, sizes ...int) []batch.Tensor {
		axes := []batch.Axis{{Size: tensor.Variable, Name: batchAxis.Name}}
		for _, size := range sizes {
			axes = append(axes, batch.Axis{Size: size})
		}
		return []batch.Tensor{{Name: name, DType: tensor.FP32, Axes: axes}}
	}
	model := batch.Model{Inputs: declare(pixelValues, a.Channels, a.Image[0], a.Image[1]), Outputs: declare(logits, a.labels)}
	if a.head == modelconfig.Embedding {
		model.Outputs = declare(hiddenState, a.tokens(), a.Width)
	}
	return c.rt.Signature(site, c.Options, model, func(ctx context.Context) (engine.Source, error) {
		return c.source(ctx, folder, a)
	})
}

// noise returns a batch of one image.
func (p patches) noise() tensor.Tensor {
	random := rand.New(rand.NewPCG(1, 1))
	values := make([]float32, p.Channels*p.Image[0]*p.Image[1])
	for i := range values {
		values[i] = 2*random.Float32() - 1
	}
	return tensor.New(values, 1, p.Channels, p.Image[0], p.Image[1])
}

// writeViT adds the model to an empty graph. As for text, its states have a row for each token of the batch.
func (b *builder) writeViT() {
	a := b.architecture
	names := b.family.layer
	x := b.embedPatches()
	normed := b.norm(x, fmt.Sprintf(names.prefix, 0)+names.mixNorm)
	for i := range a.Layers {
		at := fmt.Sprintf(names.prefix, i)
		b.Biases = a.QueryBiases
		projection := b.Layer(a.Width, a.Width, at+names.query, at+names.key, at+names.value)
		b.Biases = true
		mixed := b.attendToPatches(normed, projection)
		nextNorm := fmt.Sprintf(names.prefix, i+1) + names.mixNorm
		if i == a.Layers-1 {
			nextNorm = "layernorm"
		}
		if i == a.Layers-1 && a.head == modelconfig.ImageClassification { // which reads only the first token
			x = b.firstTokens(x)
			mixed = b.firstTokens(mixed)
		}
		normed, x = b.addAndNorm(x, mixed, b.Layer(a.Width, a.Width, at+names.mix), at+names.lastNorm)
		inner := b.activated(normed, b.Layer(a.Width, a.InnerWidth, at+names.expand))
		normed, x = b.addAndNorm(x, inner, b.Layer(a.InnerWidth, a.Width, at+names.shrink), nextNorm)
	}
	x = normed
	if a.head == modelconfig.Embedding {
		x = b.Reshape(b.Cast(x, onnxgraph.Float32), -1, a.tokens(), a.Width)
		b.Output(hiddenState, x, onnxgraph.Float32, batchAxis, onnxgraph.Axis{Size: a.tokens()}, onnxgraph.Axis{Size: a.Width})
		return
	}
	x = b.Exact(x, b.Layer(a.Width, a.labels, a.family.classifier))
	b.Output(logits, b.Cast(x, onnxgraph.Float32), onnxgraph.Float32, batchAxis, onnxgraph.Axis{Size: a.labels})
}

func (b *builder) embedPatches() value {
	const module = "embeddings.patch_embeddings.projection."
	x := b.Input(pixelValues, onnxgraph.Float32, batchAxis,
		onnxgraph.Axis{Size: b.Channels}, onnxgraph.Axis{Size: b.Image[0]}, onnxgraph.Axis{Size: b.Image[1]})
	x = b.With(onnxgraph.Ints("strides", b.Patch[:]...)).Op("Conv", b.Cast(x, b.Type),
		b.Tensor(module+"weight", b.Width, b.Channels, b.Patch[0], b.Patch[1]), b.Tensor(module+"bias", b.Width))
	x = b.With(onnxgraph.Ints("perm", 0, 2, 1)).Op("Transpose", b.Reshape(x, 0, b.Width, b.tokens()-1))
	shape := b.With(onnxgraph.Int("axis", 0)).Op("Concat", b.With(onnxgraph.Int("end", 1)).Op("Shape", x), b.Ints(1, 1))
	x = b.With(onnxgraph.Int("axis", 1)).Op("Concat", b.Op("Expand", b.Tensor("embeddings.cls_token", 1, 1, b.Width), shape), x)
	return b.Reshape(b.Op("Add", x, b.Tensor("embeddings.position_embeddings", 1, b.tokens(), b.Width)), -1, b.Width)
}

// attendToPatches takes a layer that gives queries, keys and values side by side.
func (b *builder) attendToPatches(x value, projection checkpoint.Layer) value {
	if b.fuses() {
		part := func(i int) value { return b.Reshape(b.Exact(x, b.Part(projection, i, 3)), -1, b.tokens(), b.Width) }
		mixed := b.With(onnxgraph.Int("num_heads", b.Heads)).Op("com.microsoft.MultiHeadAttention", part(0), part(1), part(2))
		return b.Reshape(mixed, -1, b.Width)
	}
	size := b.headSize()
	x = b.Reshape(b.Linear(x, projection), -1, b.tokens(), 3, b.Heads, size)
	byHead := func(part int, order ...int) value {
		return b.With(onnxgraph.Ints("perm", order...)).Op("Transpose", b.With(onnxgraph.Int("axis", 2)).Op("Gather", x, b.Scalar(part)))
	}
	queries := b.Op("Mul", byHead(0, 0, 2, 1, 3), b.Real(b.Type, float32(1/math.Sqrt(float64(size)))))
	mixed := b.Op("MatMul", b.Op("Softmax", b.Op("MatMul", queries, byHead(1, 0, 2, 3, 1))), byHead(2, 0, 2, 1, 3))
	return b.Reshape(b.With(onnxgraph.Ints("perm", 0, 2, 1, 3)).Op("Transpose", mixed), -1, b.Width)
}

func (b *builder) firstTokens(x value) value {
	return b.With(onnxgraph.Int("axis", 1)).Op("Gather", b.Reshape(x, -1, b.tokens(), b.Width), b.Scalar(0))
}
