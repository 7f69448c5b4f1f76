package nn

import (
	"io"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

const (
	// inputStep is the step of a rounded input, as a share of the largest number of its token.
	inputStep = 1.0 / 127
	// weightLevels is the largest rounded weight. Processors without VNNI add two products in 16 bits, which larger
	// weights would overflow.
	weightLevels = 63
)

// multiplyInt8 applies the layer in integers, with the weights of each input divided by that input's divisor.
func (l Linear) multiplyInt8(x Value, divisors []float32) Value {
	g := l.graph

	// Each token has its own scale. ONNX Runtime's dynamic quantization takes one for the whole batch,
	// which is coarser and lets a row's neighbours change its answer.
	// A token of zeros gets meaningless integers, and then its scale makes the product zero.
	scale := g.Op("ReduceMax", g.Op("Abs", x), g.Ints(1))
	step := g.real(inputStep)
	zero := g.Constant(onnxir.Uint8, nil, []byte{128})

	var integers Value
	if g.layout == decodingLayout { // which has so few rows that one more operator costs more than another pass over them
		integers = g.Op("QuantizeLinear", g.Op("Div", x, scale), step, zero)
	} else {
		steps := g.Reshape(g.Op("Mul", scale, step), -1)
		zeros := g.Op("Expand", zero, g.Op("Shape", steps))
		integers = g.With(onnxir.Int("axis", 0)).Op("QuantizeLinear", x, steps, zeros)
	}

	matrix, scales := l.quantize(divisors)
	return g.addBias(g.Op("com.microsoft.MatMulIntegerToFloat", integers, matrix, scale, scales, zero), l.bias)
}

// multiplyBalancedInt8 is multiplyInt8 for an x of which a few numbers are huge, and have tiny weights. Rounding would
// lose both those weights and the other numbers, so the size of each input's largest weight first moves into that input.
func (l Linear) multiplyBalancedInt8(x Value) Value {
	// largest is filled when the factors are written out, which is before the matrix is.
	largest := slices.Repeat([]float32{1e-30}, l.in)
	factors := l.graph.Weight(onnxir.Float32, []int{l.in}, func(w io.Writer) error {
		err := l.eachOutput(func(_ int, weights []float32) {
			for i, weight := range weights {
				largest[i] = max(largest[i], weight, -weight)
			}
		})
		if err != nil {
			return err
		}
		return writeFloats(w, onnxir.Float32, largest)
	})
	return l.multiplyInt8(l.graph.Op("Mul", x, factors), largest)
}

// quantize adds the weights as an [in, out] matrix of integers, and a scale for each output, times inputStep.
func (l Linear) quantize(divisors []float32) (matrix, scales Value) {
	// steps is filled when the matrix is written out, which is before the scales are.
	var steps []float32
	matrix = l.graph.Weight(onnxir.Int8, []int{l.in, l.out}, func(w io.Writer) error {
		integers := make([]byte, l.in*l.out)
		steps = make([]float32, l.out)
		err := l.eachOutput(func(output int, weights []float32) {
			for i := range weights {
				weights[i] /= divisors[i]
			}
			step := max(magnitude(weights)/weightLevels, 1e-30)
			for i, weight := range weights {
				integers[i*l.out+output] = byte(int8(math.RoundToEven(float64(weight / step))))
			}
			steps[output] = step * inputStep
		})
		if err != nil {
			return err
		}
		_, err = w.Write(integers)
		return err
	})
	scales = l.graph.Weight(onnxir.Float32, []int{l.out}, func(w io.Writer) error {
		return writeFloats(w, onnxir.Float32, steps)
	})
	return matrix, scales
}
