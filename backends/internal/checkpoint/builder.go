package checkpoint

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxgraph"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
)

const (
	maxFloat16 = 65504
	inputStep  = 1.0 / 127 // of a rounded input, as a share of its token's largest
)

// Value is a tensor of the graph.
type Value = onnxgraph.Value

// A Builder is a graph that takes its weights from a checkpoint. It reads them when the graph is written out.
type Builder struct {
	onnxgraph.Graph
	// Type is that of the weights that are added next, and of what they are applied to.
	Type onnxgraph.Type
	// Quantized makes Linear multiply integers.
	Quantized bool
	// FewRows says that a layer gets so few that one more operator costs more than another pass over them.
	FewRows bool
	// Biases says that linear modules have them.
	Biases bool
	// Spellings returns the names that a tensor may have in the checkpoint, the best first.
	Spellings func(name string) []string
	// Model says in errors what needs a tensor, such as "a t5 model".
	Model string

	weights *safetensors.Weights
	err     error
}

// Has reports whether the checkpoint has a tensor of exactly that name.
func (b *Builder) Has(name string) bool {
	_, ok := b.weights.Lookup(name)
	return ok
}

// find returns the model's tensor of that name and shape. The first fault is kept in b.err.
func (b *Builder) find(name string, shape ...int) safetensors.Tensor {
	for _, spelling := range b.Spellings(name) {
		t, ok := b.weights.Lookup(spelling)
		if !ok {
			continue
		}
		if !slices.Equal(t.Shape, shape) {
			b.fail(fmt.Errorf("tensor %q has shape %v, but config.json asks for %v", spelling, t.Shape, shape))
		}
		b.fail(t.Readable())
		return t
	}
	b.fail(fmt.Errorf("the weights have no tensor %q, which %s needs", name, b.Model))
	return safetensors.Tensor{}
}

func (b *Builder) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// Tensor adds one of the model's tensors to the graph.
func (b *Builder) Tensor(name string, shape ...int) Value {
	return b.joined(shape, b.find(name, shape...))
}

// joined adds tensors, one after the other along their first axis, as one weight of that shape.
func (b *Builder) joined(shape []int, parts ...safetensors.Tensor) Value {
	typ := b.Type // which may have changed by the time that the graph is written out
	return b.Weight(typ, shape, func(w io.Writer) error {
		var raw []byte
		for _, part := range parts {
			err := part.Scan(func(values []float32) error {
				if typ == onnxgraph.Float16 && magnitude(values) > maxFloat16 {
					return fmt.Errorf("tensor %q holds %v, which is too large for precision fp16: use fp32", part.Name, magnitude(values))
				}
				raw = onnxgraph.AppendFloats(raw[:0], typ, values...)
				_, err := w.Write(raw)
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// A Layer is the weights of one or more linear modules that read the same input, side by side.
type Layer struct {
	in, out int
	parts   []safetensors.Tensor
	bias    Value
}

// Layer finds the weights of modules that each map in numbers to outEach.
func (b *Builder) Layer(in, outEach int, modules ...string) Layer {
	l := Layer{in: in, out: outEach * len(modules)}
	var biases []safetensors.Tensor
	for _, module := range modules {
		l.parts = append(l.parts, b.find(module+".weight", outEach, in))
		if b.Biases {
			biases = append(biases, b.find(module+".bias", outEach))
		}
	}
	if b.Biases {
		l.bias = b.joined([]int{l.out}, biases...)
	}
	return l
}

// Exact applies a layer to x, which has a row per token, in floating point.
func (b *Builder) Exact(x Value, l Layer) Value {
	return b.With(onnxgraph.Int("transB", 1)).Op("Gemm", x, b.joined([]int{l.out, l.in}, l.parts...), l.bias)
}

// Linear applies a layer at the step's precision.
func (b *Builder) Linear(x Value, l Layer) Value {
	if !b.Quantized {
		return b.Exact(x, l)
	}
	return b.rounded(x, l, slices.Repeat([]float32{1}, l.in))
}

// Balanced is Linear for an x of which a few numbers are huge, and have tiny weights. Rounding would lose both those
// weights and the other numbers, so it first moves the size of each input's largest weight into that input.
func (b *Builder) Balanced(x Value, l Layer) Value {
	if !b.Quantized {
		return b.Exact(x, l)
	}
	reach := slices.Repeat([]float32{1e-30}, l.in)
	factors := b.Weight(onnxgraph.Float32, []int{l.in}, func(w io.Writer) error {
		err := l.scan(func(row []float32) {
			for i, v := range row {
				reach[i] = max(reach[i], v, -v)
			}
		})
		if err == nil {
			_, err = w.Write(onnxgraph.AppendFloats(nil, onnxgraph.Float32, reach...))
		}
		return err
	})
	return b.rounded(b.Op("Mul", x, factors), l, reach)
}

// scan passes on the weights of each output.
func (l Layer) scan(visit func(row []float32)) error {
	for _, part := range l.parts {
		err := part.Scan(func(values []float32) error {
			for row := range slices.Chunk(values, l.in) {
				visit(row)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// rounded applies a layer in integers, with the weights of each input divided by a number.
func (b *Builder) rounded(x Value, l Layer, divisors []float32) Value {
	// Each token has its own scale. ONNX Runtime's dynamic quantization takes one for the whole batch,
	// which is coarser and lets a row's neighbours change its answer.
	// A token of zeros gets meaningless integers, and then its scale makes the product zero.
	scale := b.Op("ReduceMax", b.Op("Abs", x), b.Ints(1))
	step, zero := b.Real(b.Type, inputStep), b.Constant(onnxgraph.Uint8, nil, []byte{128})
	var integers Value
	if b.FewRows {
		integers = b.Op("QuantizeLinear", b.Op("Div", x, scale), step, zero)
	} else {
		steps := b.Reshape(b.Op("Mul", scale, step), -1)
		integers = b.With(onnxgraph.Int("axis", 0)).Op("QuantizeLinear", x, steps, b.Op("Expand", zero, b.Op("Shape", steps)))
	}
	matrix, scales := b.quantize(l, divisors)
	product := b.Op("com.microsoft.MatMulIntegerToFloat", integers, matrix, scale, scales, zero)
	if l.bias == "" {
		return product
	}
	return b.Op("Add", product, l.bias)
}

// quantize adds a layer's weights as an [in, out] matrix of integers, and a scale for each output, times inputStep.
func (b *Builder) quantize(l Layer, divisors []float32) (matrix, scales Value) {
	// Processors without VNNI add two products in 16 bits, which larger weights would overflow.
	const levels = 63
	var steps []float32
	matrix = b.Weight(onnxgraph.Int8, []int{l.in, l.out}, func(w io.Writer) error {
		integers := make([]byte, l.in*l.out)
		steps = nil
		err := l.scan(func(row []float32) {
			for i := range row {
				row[i] /= divisors[i]
			}
			step := max(magnitude(row)/levels, 1e-30)
			for i, v := range row {
				integers[i*l.out+len(steps)] = byte(int8(math.RoundToEven(float64(v / step))))
			}
			steps = append(steps, step*inputStep)
		})
		if err == nil {
			_, err = w.Write(integers)
		}
		return err
	})
	scales = b.Weight(onnxgraph.Float32, []int{l.out}, func(w io.Writer) error {
		_, err := w.Write(onnxgraph.AppendFloats(nil, onnxgraph.Float32, steps...))
		return err
	})
	return matrix, scales
}

// magnitude returns the largest absolute value.
func magnitude(values []float32) float32 {
	var bits uint32
	for _, v := range values {
		bits = max(bits, math.Float32bits(v)&math.MaxInt32)
	}
	return math.Float32frombits(bits)
}
