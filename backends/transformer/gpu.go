package transformer

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/engine"
	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// A form is one way to write a model's graph. The plain one, which is empty, runs anywhere.
type form string

const (
	// packedForm computes no padding in attention either, with an operator that only CUDA has.
	packedForm form = "packed"
	// paddedForm is for TensorRT, which wants standard operators, and shapes that do not depend on values.
	paddedForm form = "padded"
)

// tune adds to the plain model what a GPU needs.
func (c *config) tune(ctx context.Context, folder checkpoint.Folder, a *architecture, source *engine.Source) error {
	if c.Device == "cpu" {
		return nil
	}
	source.Tuning = engine.Tuning{Half: c.Precision == "fp16", Probes: a.probes(c.Options), Forms: map[string]engine.Form{}}
	add := func(device string, f form, refuse func([]tensor.Tensor) error) error {
		formed, err := folder.Source(ctx, a.identity(), c.Precision, a.in(f).write)
		source.Forms[device] = engine.Form{Name: string(f), Build: formed.Build, Refuse: refuse}
		return err
	}
	switch {
	case c.Device == "tensorrt":
		return add("tensorrt", paddedForm, nil)
	// The kernels that skip the padding are for fp16, and the fastest takes no bias.
	case c.PackedAttention && source.Half && !a.family.relativeBias:
		return add("cuda", packedForm, refuseMaskedStart)
	}
	return nil
}

func (a *architecture) in(f form) *architecture {
	formed := *a
	formed.form = f
	return &formed
}

// probes are a short batch and a longer one, since kernels are chosen by length. The rows differ in length, and have
// a gap in their mask.
func (a *architecture) probes(options engine.Options) (probes []map[string]tensor.Tensor) {
	rows := min(3, cmp.Or(options.MaxAxis(batchAxis.Name), options.MaxBatchSize, math.MaxInt))
	random := rand.New(rand.NewPCG(1, 1))
	for _, length := range []int{11, 136} {
		length = min(length, a.MaxTokens(), cmp.Or(options.MaxAxis(tokenAxis.Name), math.MaxInt))
		probe := map[string]tensor.Tensor{}
		for _, in := range a.inputs() {
			values := make([]int64, rows*length)
			for i := range values {
				if row, at := i/length, i%length; in.name != attentionMask {
					values[i] = random.Int64N(int64(in.limit))
				} else if at <= length/(1+3*row) && at != 2 {
					values[i] = 1
				}
			}
			probe[in.name] = tensor.New(values, rows, length)
		}
		probes = append(probes, probe)
	}
	return probes
}

// refuseMaskedStart guards the packed form. It keeps every first token, and has no mask to hide one with.
func refuseMaskedStart(inputs []tensor.Tensor) error {
	mask := inputs[1]
	for at, bits := 0, mask.Int64s(); at < len(bits); at += mask.Dim(mask.Rank() - 1) {
		if bits[at] == 0 {
			return dag.Errorf(dag.Invalid, "input %q starts with 0, which packed attention cannot run: pad on the right, "+
				"or give the step packed_attention: false", attentionMask)
		}
	}
	return nil
}

// keepAll is pack for the padded form: every place is its own row.
func (b *builder) keepAll(mask value) {
	b.kept = b.Op("Range", b.Scalar(0), b.Op("Size", mask), b.Scalar(1))
	b.rows = b.Op("Reshape", b.kept, b.Op("Shape", mask))
}

// formedAttention is attention for the forms that are not plain.
func (b *builder) formedAttention() func(value) value {
	attend := b.paddedAttention
	if b.form == packedForm {
		attend = b.packedAttention
	}
	mix := attend()
	return func(x value) value {
		keys, values := x+"_keys", x+"_values"
		queries := b.With(onnxgraph.Int("axis", 1), onnxgraph.Int("num_outputs", 3)).OpInto([]value{keys, values}, "Split", x)
		return mix(queries, keys, values)
	}
}

func (b *builder) paddedAttention() func(queries, keys, values value) value {
	size := b.Width / b.Heads
	shape := b.With(onnxgraph.Int("axis", 0)).Op("Concat", b.Op("Shape", b.rows), b.Ints(b.Heads, size))
	byHead := func(x value, order ...int) value {
		return b.With(onnxgraph.Ints("perm", order...)).Op("Transpose", b.Op("Reshape", x, shape))
	}
	bias, scale := b.scoreBias(), b.Real(b.Type, float32(1/math.Sqrt(float64(size))))
	return func(queries, keys, values value) value {
		scores := b.Op("MatMul", byHead(b.Op("Mul", queries, scale), 0, 2, 1, 3), byHead(keys, 0, 2, 3, 1))
		mixed := b.Op("MatMul", b.Op("Softmax", b.Op("Add", scores, bias)), byHead(values, 0, 2, 1, 3))
		return b.Reshape(b.With(onnxgraph.Ints("perm", 0, 2, 1, 3)).Op("Transpose", mixed), -1, b.Width)
	}
}

func (b *builder) packedAttention() func(queries, keys, values value) value {
	// [batch + 1]: where each row of the batch starts among the packed tokens, and where the last ends.
	ends := b.Op("Add", b.With(onnxgraph.Int("axis", 1)).Op("Gather", b.rows, b.Scalar(-1)), b.Scalar(1))
	bounds := b.With(onnxgraph.Int("axis", 0)).Op("Concat", b.Ints(0), ends)

	// [batch, tokens]: the places of the real tokens in the rectangle, and then those of the padding. The operator
	// expects padding only on the right, so these are the places once the gaps in each mask are closed.
	lengths := b.Op("Sub", ends, b.Op("Slice", bounds, b.Ints(0), b.Ints(-1)))
	isReal := b.Reshape(b.Op("Less", b.upTo(b.length), b.Reshape(lengths, -1, 1)), -1)
	places := b.With(onnxgraph.Int("axis", 1)).Op("Concat", b.Op("NonZero", isReal), b.Op("NonZero", b.Op("Not", isReal)))
	places = b.Op("Reshape", places, b.Op("Shape", b.rows))

	places, bounds = b.Cast(places, onnxgraph.Int32), b.Cast(bounds, onnxgraph.Int32)
	operator := b.With(onnxgraph.Int("num_heads", b.Heads))
	return func(queries, keys, values value) value {
		return operator.Op("com.microsoft.PackedMultiHeadAttention", queries, keys, values, "", places, bounds)
	}
}
