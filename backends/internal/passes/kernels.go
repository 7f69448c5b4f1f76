package passes

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
)

// UseKernels returns a pass that puts tutti's operators in place of an exported model's linear layers, with their
// activations and residuals, and of the attention and the norms that it recognizes. ONNX Runtime runs all else.
//
// The pass does not apply to a model without a linear layer in fp32.
//
// It goes through the nodes once, and records for each value what it is known to be: kernels_linear.go, kernels_norm.go
// and kernels_attention.go each recognize one operator. It then writes only what the outputs need, so whatever an
// operator has replaced falls away, unless something else reads it.
func UseKernels(plan operators.Plan) Pass {
	return func(g *onnxir.Graph) error {
		if g.Imports(onnxir.OwnDomain) {
			return errors.New("it has operators of tutti's domain")
		}
		flow, err := newDataflow(g)
		if err != nil {
			return err
		}
		flow.analyze(nil)
		r := recognize(g, flow)
		if plan.Unchecked { // attention is recognized by shapes that are in part assumed
			clear(r.attentions)
		}
		if len(r.linears) == 0 {
			return nil
		}
		if err := g.AdoptExternal(); err != nil {
			return err
		}

		w := kernelWriter{
			recognizer: r,
			operators:  operators.NewWriter(g, plan),
			written:    map[*node]bool{},
			layers:     map[string]operators.Layer{},
			sums:       map[string]onnxir.Value{},
		}
		main := g.Edit().Graph
		main.Node = g.Collect(func() {
			for _, output := range main.Output {
				w.write(flow.values[output.GetName()])
			}
		})
		dropUnusedInitializers(main)
		return nil
	}
}

// A recognizer holds what is known of a graph's values.
type recognizer struct {
	graph *onnxir.Graph
	// lastResidual is the order of a transformer's last residual sum, after which its layers are a head.
	lastResidual int

	linears    map[*value]linear
	norms      map[*value]norm
	attentions map[*value]attention

	// These are on the way to an attention.
	groupings map[*value]*value
	sizes     map[*value][]size
	scalars   map[*value]float64
	views     map[*value]view
	scores    map[*value]scores
}

func recognize(g *onnxir.Graph, flow *dataflow) *recognizer {
	r := &recognizer{
		graph:        g,
		lastResidual: len(flow.values) + 1,
		linears:      map[*value]linear{},
		norms:        map[*value]norm{},
		attentions:   map[*value]attention{},
		groupings:    map[*value]*value{},
		sizes:        map[*value][]size{},
		scalars:      map[*value]float64{},
		views:        map[*value]view{},
		scores:       map[*value]scores{},
	}
	isTransformer := HasAttention(g)
	for _, n := range flow.nodes {
		if len(n.outputs) != 1 || len(n.inputs) == 0 || n.outputs[0].isConstant() {
			continue
		}
		result := n.outputs[0]
		r.recognizeLinear(n, result)
		r.recognizeNorm(n, result)
		r.recognizeSizes(n, result)
		r.recognizeScalar(n, result)
		r.recognizeView(n, result)
		r.recognizeScores(n, result)
		r.recognizeGrouping(n, result)

		isSum := n.operator == "Add" && !n.input(0).isConstant() && !n.input(1).isConstant()
		if isTransformer && (isSum || n.operator == "com.microsoft.SkipLayerNormalization") {
			r.lastResidual = result.order
		}
	}
	return r
}

// HasAttention reports whether a graph has an operator for attention, or else a softmax and a product of two computed
// tensors.
func HasAttention(g *onnxir.Graph) bool {
	if HasOperator(g, "Attention") || HasOperator(g, "MultiHeadAttention") {
		return true
	}
	main := g.Proto().Graph
	isComputed := map[string]bool{}
	for _, n := range main.Node {
		if n.GetOpType() == "MatMul" && isComputed[onnxir.InputOf(n, 0)] && isComputed[onnxir.InputOf(n, 1)] {
			return HasOperator(g, "Softmax")
		}
		for _, name := range n.Output {
			isComputed[name] = n.GetOpType() != "Constant" && n.GetOpType() != "Identity"
		}
	}
	return false
}

// A kernelWriter adds the nodes that a value needs when it is first asked for.
type kernelWriter struct {
	*recognizer
	operators *operators.Writer
	written   map[*node]bool
	// layers and sums go by the names of what they are made of. Blocks may share their weights, and do share their mask.
	layers map[string]operators.Layer
	sums   map[string]onnxir.Value
}

// write computes a value under its own name.
func (w *kernelWriter) write(v *value) onnxir.Value {
	if v == nil {
		return ""
	}
	if v.producer == nil || w.written[v.producer] {
		return onnxir.Value(v.name)
	}
	w.written[v.producer] = true

	if l, ok := w.linears[v]; ok {
		w.graph.Rename(w.writeLinear(l), v.name)
	} else if n, ok := w.norms[v]; ok {
		w.graph.Rename(w.writeNorm(n), v.name)
	} else if a, ok := w.attentions[v]; ok {
		w.graph.Rename(w.writeAttention(a), v.name)
	} else {
		for _, input := range v.producer.inputs {
			w.write(input)
		}
		w.graph.AddNode(v.producer.proto)
	}
	return onnxir.Value(v.name)
}

func dropUnusedInitializers(main *pb.Graph) {
	used := map[string]bool{}
	for _, n := range main.Node {
		for _, name := range n.Input {
			used[name] = true
		}
	}
	for _, info := range slices.Concat(main.Input, main.Output) {
		used[info.GetName()] = true
	}
	main.Initializer = slices.DeleteFunc(main.Initializer, func(t *pb.Tensor) bool { return !used[t.GetName()] })
}

// keyOf returns a text that is the same only for the same values.
func keyOf(values ...*value) string {
	var key string
	for _, v := range values {
		switch {
		case v == nil:
			key += "none "
		case v.isConstant():
			key += fmt.Sprintf("%p ", v.constant)
		default:
			key += fmt.Sprintf("%p ", v)
		}
	}
	return key
}
