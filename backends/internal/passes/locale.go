package passes

import (
	"runtime"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

// NameLocale is a pass that gives the locale C.UTF-8 to each StringNormalizer that names none, as in scikit-learn's text
// pipelines. ONNX Runtime would take en_US.UTF-8, which changes case in the same way, but which most containers lack.
func NameLocale(g *onnxir.Graph) error {
	if runtime.GOOS == "linux" {
		nameLocale(g, g.Proto().Graph)
	}
	return nil
}

func nameLocale(g *onnxir.Graph, graph *pb.Graph) {
	for _, node := range graph.Node {
		if node.GetOpType() == "StringNormalizer" && onnxir.AttributeOf(node, "locale") == nil {
			g.Edit()
			node.Attribute = append(node.Attribute, onnxir.String("locale", "C.UTF-8"))
		}
		for _, subgraph := range onnxir.Subgraphs(node) {
			nameLocale(g, subgraph)
		}
	}
}
