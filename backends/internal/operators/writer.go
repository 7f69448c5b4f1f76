package operators

import (
	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// A Plan gives the arithmetic of each linear layer of a model. Layers are numbered as they are added, without the heads.
type Plan struct {
	Format kernels.Format
	// InFP32 are the layers that stay in fp32.
	InFP32 []int
	// Audit has every layer answer in fp32, and report how far its answer in Format would be from that.
	Audit bool
	// Unchecked says that the model will not be compared with fp32.
	Unchecked bool
}

// A Writer adds operators to a graph.
type Writer struct {
	graph  *onnxir.Graph
	plan   Plan
	layers int
}

// NewWriter returns a writer that follows a plan.
func NewWriter(g *onnxir.Graph, plan Plan) *Writer { return &Writer{graph: g, plan: plan} }

// CountLayers returns the number of a graph's layers that a Plan applies to.
func CountLayers(g *onnxir.Graph) (count int) {
	for _, node := range g.Proto().Graph.Node {
		if number := onnxir.IntsOf(node, layerAttribute); number != nil && node.GetDomain() == onnxir.OwnDomain {
			count = max(count, int(number[0])+1)
		}
	}
	return count
}
