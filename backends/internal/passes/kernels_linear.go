package passes

import (
	"fmt"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
)

// A linear is activation(x × weights + bias + residual).
type linear struct {
	x, residual *value
	activation  kernels.Activation
	// order is that of the product.
	order int
	// parts are layers of the same shape, whose outputs lie side by side.
	parts []weights
}

// weights are those of one layer. bias may be nil.
type weights struct {
	matrix, bias *value
	in, out      int
	// byInput says that the matrix is [in, out].
	byInput bool
}

func (l linear) out() int { return len(l.parts) * l.parts[0].out }

// plainLinear returns the linear layer that makes a value, if it has neither an activation nor a residual yet.
func (r *recognizer) plainLinear(v *value) (linear, bool) {
	l, ok := r.linears[v]
	return l, ok && l.activation == kernels.Identity && l.residual == nil
}

func (r *recognizer) recognizeLinear(n *node, result *value) {
	switch n.operator {
	case "MatMul", "Gemm":
		if w, ok := weightsOf(n); ok {
			r.linears[result] = linear{x: n.input(0), order: result.order, parts: []weights{w}}
		}
	case "Add":
		for _, pair := range n.bothOrders() {
			if l, ok := r.addToLinear(pair[0], pair[1]); ok {
				r.linears[result] = l
			}
		}
	default:
		input, activation := r.activationOf(n)
		if l, ok := r.plainLinear(input); ok {
			l.activation = activation
			r.linears[result] = l
		}
	}
}

// weightsOf returns the weights of a MatMul or a Gemm, if that is a linear layer.
func weightsOf(n *node) (weights, bool) {
	w := weights{matrix: n.input(1), byInput: n.attribute("transB", 0) == 0}
	if n.input(0).isConstant() || !w.matrix.isFloats(2) {
		return w, false
	}
	w.in = int(w.matrix.constant.Dims[0])
	w.out = int(w.matrix.constant.Dims[1])
	if !w.byInput {
		w.in, w.out = w.out, w.in
	}
	if bias := n.input(2); bias.name != "" {
		w.bias = bias
	}

	isPlain := n.attribute("transA", 0) == 0 && n.floatAttribute("alpha", 1) == 1 && n.floatAttribute("beta", 1) == 1
	fits := min(w.in, w.out) > 0 && max(w.in, w.out) <= operators.MaxWidth/3
	return w, isPlain && fits && (w.bias == nil || w.takesBias(w.bias))
}

func (w weights) takesBias(v *value) bool { return v.isFloats(1) && v.size == w.out }

// addToLinear returns the layer that makes the sum of a layer's result and its bias or residual.
func (r *recognizer) addToLinear(product, addend *value) (linear, bool) {
	l, ok := r.plainLinear(product)
	if !ok {
		return l, false
	}
	if w := l.parts[0]; w.bias == nil && w.takesBias(addend) {
		w.bias = addend
		l.parts = []weights{w}
		return l, true
	}
	l.residual = addend
	return l, r.keepsShapeOf(addend, l)
}

// keepsShapeOf reports whether a layer's result is known to have the shape of a value, which is so if it is made from that
// value by operators that change only the last axis. An Add might otherwise broadcast.
func (r *recognizer) keepsShapeOf(source *value, last linear) bool {
	const mostOperators = 8
	v := last.x
	width := last.parts[0].in
	for range mostOperators {
		if v == source {
			return width == last.out()
		}
		l, ok := r.linears[v]
		if a, isAttention := r.attentions[v]; isAttention {
			l = a.projection
		} else if n, isNorm := r.norms[v]; isNorm {
			v = n.x
			continue
		} else if !ok {
			return false
		}
		v = l.x
		width = l.parts[0].in
	}
	return false
}

// activationOf returns the input of the activation that a node ends, or nil if it ends none.
func (r *recognizer) activationOf(n *node) (*value, kernels.Activation) {
	switch n.operator {
	case "Relu":
		return n.input(0), kernels.ReLU
	case "Gelu", "com.microsoft.Gelu":
		if string(onnxir.AttributeOf(n.proto, "approximate").GetS()) == "tanh" {
			return n.input(0), kernels.TanhGELU
		}
		return n.input(0), kernels.GELU
	case "Mul":
		return r.inputOfSpelledGELU(n), kernels.GELU
	}
	return nil, kernels.Identity
}

// inputOfSpelledGELU returns x if a Mul ends the product of 0.5, x and 1 + erf(x / √2) in any order, and otherwise nil.
func (r *recognizer) inputOfSpelledGELU(n *node) *value {
	for _, pair := range n.bothOrders() {
		inner := pair[0].madeBy("Mul")
		if inner == nil || len(inner.inputs) != 2 {
			continue
		}
		factors := []*value{pair[1], inner.inputs[0], inner.inputs[1]}
		hasHalf := slices.ContainsFunc(factors, func(v *value) bool { return r.isScalar(v, 0.5) })
		for _, factor := range factors {
			if x := r.inputOfOnePlusErf(factor); x != nil && hasHalf && slices.Contains(factors, x) {
				return x
			}
		}
	}
	return nil
}

func (r *recognizer) inputOfOnePlusErf(v *value) *value {
	for _, pair := range v.madeBy("Add").bothOrders() {
		erf := pair[0].madeBy("Erf")
		if erf == nil || !r.isScalar(pair[1], 1) {
			continue
		}
		if x, factor := r.scaled(erf.input(0).producer); math.Abs(factor*math.Sqrt2-1) < 1e-6 {
			return x
		}
	}
	return nil
}

func (w *kernelWriter) writeLinear(l linear) onnxir.Value {
	x := w.write(l.x)
	residual := w.write(l.residual)

	var key string
	for _, part := range l.parts {
		key += fmt.Sprint(keyOf(part.matrix, part.bias), part.byInput)
	}
	layer, ok := w.layers[key]
	if !ok {
		layer = w.operators.AddLayer(operators.Weights{
			In:     l.parts[0].in,
			Out:    l.out(),
			IsHead: l.order > w.lastResidual,
			Read:   func() (kernels.Weights, error) { return l.read(w.graph) },
		})
		w.layers[key] = layer
	}
	return w.operators.Linear(layer, l.activation, x, residual)
}

// read joins the weights of the layer's parts.
func (l linear) read(g *onnxir.Graph) (kernels.Weights, error) {
	first := l.parts[0]
	joined := kernels.Weights{In: first.in, Out: l.out(), ByInput: first.byInput, Bias: make([]float32, l.out())}
	matrices := make([][]float32, len(l.parts))
	for i, part := range l.parts {
		var err error
		matrices[i], err = g.Floats(part.matrix.constant)
		if err != nil {
			return joined, err
		}
		if part.bias == nil {
			continue
		}
		bias, err := g.Floats(part.bias.constant)
		if err != nil {
			return joined, err
		}
		copy(joined.Bias[i*part.out:], bias)
	}

	if len(matrices) == 1 {
		joined.Values = matrices[0]
		return joined, nil
	}
	run := len(matrices[0])
	if first.byInput {
		run = first.out
	}
	joined.Values = make([]float32, 0, joined.In*joined.Out)
	for at := 0; at < len(matrices[0]); at += run {
		for _, matrix := range matrices {
			joined.Values = append(joined.Values, matrix[at:at+run]...)
		}
	}
	return joined, nil
}
