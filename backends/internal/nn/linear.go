package nn

import (
	"io"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
)

// A Linear is one or more linear layers that read the same input. Their outputs lie side by side.
type Linear struct {
	graph   *graph
	in, out int
	// widths has the outputs of each module, in a layer from SideBySide.
	widths []int
	// typ is the type in which the layer multiplies, unless the graph is quantized.
	typ onnxir.Type
	// weights and biases have a tensor for each module. bias is all the biases as one value, or empty.
	weights, biases []safetensors.Tensor
	bias            Value
}

// Linear returns the named modules as one layer. Each of them maps in numbers to out numbers.
func (m Module) Linear(in, out int, names ...string) Linear {
	l := Linear{graph: m.graph, in: in, out: out * len(names), typ: m.graph.productType}
	for _, name := range names {
		l.weights = append(l.weights, m.find(name+".weight", out, in))
		if m.biases {
			l.biases = append(l.biases, m.find(name+".bias", out))
		}
	}
	return l.withBias()
}

// SideBySide returns layers of one module each as one layer. They read the same input, and all have biases or none has.
func SideBySide(layers ...Linear) Linear {
	joined := Linear{graph: layers[0].graph, in: layers[0].in, typ: layers[0].typ}
	for _, l := range layers {
		joined.out += l.out
		joined.widths = append(joined.widths, l.out)
		joined.weights = append(joined.weights, l.weights...)
		joined.biases = append(joined.biases, l.biases...)
	}
	return joined.withBias()
}

// LinearRows returns the layer that gives only some outputs of a module, which has no bias.
func (m Module) LinearRows(in, out int, name string, outputs []int) Linear {
	l := Linear{graph: m.graph, in: in, out: len(outputs), typ: m.graph.productType}
	all := m.find(name+".weight", out, in)
	for _, output := range outputs {
		l.weights = append(l.weights, all.Part(output, out))
	}
	return l
}

// Forward applies the layer at the graph's precision.
func (l Linear) Forward(x Value) Value {
	g := l.graph
	g.widestLayer = max(g.widestLayer, l.in+l.out)
	switch {
	case g.form == kernelForm:
		return l.onKernels(x, kernels.Identity, "")
	case g.quantized && !g.inHead:
		return l.multiplyInt8(x, slices.Repeat([]float32{1}, l.in))
	case l.typ != g.stateType:
		return g.Cast(l.multiplyFloats(g.Cast(x, l.typ)), g.stateType)
	}
	return l.multiplyFloats(x)
}

// addedTo returns the layer's result plus a residual.
func (l Linear) addedTo(residual, x Value) Value {
	if l.graph.form == kernelForm {
		return l.onKernels(x, kernels.Identity, residual)
	}
	return l.graph.Op("Add", l.Forward(x), residual)
}

// Halves returns the layers that give the first and the second half of the outputs.
func (l Linear) Halves() (first, second Linear) { return l.part(0, 2), l.part(1, 2) }

func (l Linear) multiplyFloats(x Value) Value {
	matrix := l.graph.addWeight(l.typ, []int{l.out, l.in}, l.weights...)
	return l.graph.With(onnxir.Int("transB", 1)).Op("Gemm", x, matrix, l.bias)
}

// withBias adds the layer's biases to the graph, if it has any. The kernels have them among their weights.
func (l Linear) withBias() Linear {
	if l.biases != nil && l.graph.form != kernelForm {
		l.bias = l.graph.addWeight(l.typ, []int{l.out}, l.biases...)
	}
	return l
}

// withoutBias returns the layer for use before an operator that adds the bias itself.
func (l Linear) withoutBias() Linear {
	l.bias = ""
	l.biases = nil
	return l
}

// inStateType returns a layer that multiplies in the type of the states, even where other layers use a narrower one.
func (l Linear) inStateType() Linear {
	if l.typ == l.graph.stateType {
		return l
	}
	l.typ = l.graph.stateType
	return l.withBias()
}

// part returns the layer that gives one of several parts of the outputs.
// The whole layer has one module, of which the parts are equal, or one for each part.
func (l Linear) part(index, parts int) Linear {
	l.out /= parts
	if l.widths != nil {
		l.out = l.widths[index]
		l.widths = nil
	}
	l.weights = partOf(l.weights, index, parts)
	l.biases = partOf(l.biases, index, parts)
	return l.withBias()
}

func partOf(tensors []safetensors.Tensor, index, parts int) []safetensors.Tensor {
	switch len(tensors) {
	case 0:
		return nil
	case 1:
		return []safetensors.Tensor{tensors[0].Part(index, parts)}
	}
	return tensors[index : index+1]
}

// absorbBias returns the layer for an input to which some biases have not been added.
// Its own bias grows by what those would have added to its result.
func (l Linear) absorbBias(omitted []safetensors.Tensor) Linear {
	if omitted == nil {
		return l
	}
	l.bias = l.graph.Weight(l.typ, []int{l.out}, func(w io.Writer) error {
		inputBias, err := readAll(omitted, l.in)
		if err != nil {
			return err
		}
		bias, err := readAll(l.biases, l.out)
		if err != nil {
			return err
		}

		err = l.eachOutput(func(output int, weights []float32) {
			for i, weight := range weights {
				bias[output] += weight * inputBias[i]
			}
		})
		if err != nil {
			return err
		}
		return writeFloats(w, l.typ, bias)
	})
	return l
}

// readAll returns the size values of some tensors, end to end. With no tensors, they are zeros.
func readAll(tensors []safetensors.Tensor, size int) ([]float32, error) {
	all := make([]float32, size)
	rest := all
	for _, t := range tensors {
		err := t.Scan(func(values []float32) error {
			rest = rest[copy(rest, values):]
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// eachOutput reads the weights of each output in turn. visit may change them.
func (l Linear) eachOutput(visit func(output int, weights []float32)) error {
	output := 0
	for _, t := range l.weights {
		err := t.Scan(func(values []float32) error {
			for weights := range slices.Chunk(values, l.in) {
				visit(output, weights)
				output++
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
