package passes

import (
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

// HalveProducts is a pass after which a model's linear layers multiply in fp16. All else stays in fp32.
// ONNX Runtime converts the weights when it loads the model.
func HalveProducts(g *onnxir.Graph) error {
	flow, err := newDataflow(g)
	if err != nil {
		return fmt.Errorf("the model cannot be given precision fp16, since %w", err)
	}
	flow.analyze(nil)
	nodes := g.Collect(func() {
		for _, n := range flow.nodes {
			_, isLinear := weightsOf(n)
			if isLinear && (n.operator == "MatMul" || n.operator == "Gemm") && len(n.outputs) == 1 {
				halve(g, n.proto)
			} else {
				g.AddNode(n.proto)
			}
		}
	})
	g.Edit().Graph.Node = nodes
	return nil
}

func halve(g *onnxir.Graph, product *pb.Node) {
	inputs := make([]onnxir.Value, len(product.Input))
	for i, name := range product.Input {
		if name != "" {
			inputs[i] = g.Cast(onnxir.Value(name), onnxir.Float16)
		}
	}
	half := g.With(product.Attribute...).Op(product.GetOpType(), inputs...)
	g.Rename(g.Cast(half, onnxir.Float32), product.Output[0])
}
