package nn

import (
	"fmt"
	"io"
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/checkpoint"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
)

const maxFloat16 = 65504

// A layout says which tokens the rows of a graph's states are.
type layout int

const (
	// textLayout has the packed tokens of a batch of texts, as packing.go describes them.
	textLayout layout = iota
	// imageLayout has the same number of tokens for each image of a batch.
	imageLayout
	// promptLayout has the tokens of a single prompt.
	promptLayout
	// decodingLayout has the latest token of each answer. The earlier ones are in a cache of keys and values.
	decodingLayout
)

// A graph is an ONNX graph in the making, with the choices that decide which operators its layers add.
// The values of its weights are read only when it is written out.
type graph struct {
	onnxir.Graph
	tensors *checkpoint.Tensors

	layout layout
	form   form
	// stateType is the type of the values between layers, and productType the type in which linear layers multiply.
	stateType, productType onnxir.Type
	// quantized has linear layers multiply in ONNX Runtime's int8 instead.
	quantized bool
	// kernels is set in kernelForm.
	kernels *operators.Writer
	// inHead says that the layers now being added are a head. That is too small for integers to save time, and its rounding
	// would go straight to the answer.
	inHead bool
	// pooling is what is read of an encoder's last states.
	pooling Pooling

	// tokenIDs has an id for each row of the states, in every layout but imageLayout.
	tokenIDs Value
	// text is set in textLayout, and image in imageLayout.
	text  *Text
	image *Image

	// indices are the inputs that the layers have asked Go to compute, and indexValues has their values by name.
	indices     []index
	indexValues map[string]Value
	// windowReach is the Reach for which the indices of windows are computed, or 0.
	windowReach int
	// widestLayer is the largest sum of the inputs and the outputs of a linear layer.
	widestLayer int
	// needsVendorOperators says that some layer cannot be written with ONNX's standard operators.
	needsVendorOperators bool
	// needsRectangle says that some layer computes the padding, even in packedForm.
	needsRectangle bool
}

func newGraph(tensors *checkpoint.Tensors, v variant) *graph {
	floats := onnxir.Float32
	if v.precision == "fp16" {
		floats = onnxir.Float16
	}
	g := &graph{
		tensors:     tensors,
		form:        v.form,
		stateType:   floats,
		productType: floats,
		quantized:   v.precision == "int8",
		indexValues: map[string]Value{},
	}
	if v.form == kernelForm {
		g.kernels = operators.NewWriter(&g.Graph, v.plan)
	}
	return g
}

func (g *graph) root() Module { return Module{graph: g, biases: true} }

// addWeight adds tensors as one weight of that shape, one after the other along their first axis.
func (g *graph) addWeight(typ onnxir.Type, shape []int, parts ...safetensors.Tensor) Value {
	return g.Weight(typ, shape, func(w io.Writer) error {
		for _, part := range parts {
			if err := writeTensor(w, typ, part); err != nil {
				return err
			}
		}
		return nil
	})
}

func writeTensor(w io.Writer, typ onnxir.Type, t safetensors.Tensor) error {
	var raw []byte
	return t.Scan(func(values []float32) error {
		if typ == onnxir.Float16 && magnitude(values) > maxFloat16 {
			return fmt.Errorf("tensor %q holds %v, which is too large for precision fp16: use fp32", t.Name, magnitude(values))
		}
		raw = onnxir.AppendFloats(raw[:0], typ, values...)
		_, err := w.Write(raw)
		return err
	})
}

func writeFloats(w io.Writer, typ onnxir.Type, values []float32) error {
	_, err := w.Write(onnxir.AppendFloats(nil, typ, values...))
	return err
}

// magnitude returns the largest absolute value.
func magnitude(values []float32) float32 {
	var bits uint32
	for _, v := range values {
		bits = max(bits, math.Float32bits(v)&math.MaxInt32)
	}
	return math.Float32frombits(bits)
}
