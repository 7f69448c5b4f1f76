package passes

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
)

// UnusedInput is the boolean scalar that a model takes after KeepInitializers, since the binding runs no model without
// an input.
const UnusedInput = onnxir.Prefix + "unused"

// KeepInitializers returns a pass that cuts a model down to the named initializers, with no nodes and no outputs.
func KeepInitializers(names []string) Pass {
	return func(g *onnxir.Graph) error {
		model := g.Proto()
		kept := &pb.Graph{Name: new("defaults")}
		for _, dense := range model.Graph.Initializer {
			if slices.Contains(names, dense.GetName()) {
				kept.Initializer = append(kept.Initializer, dense)
			}
		}
		for _, sparse := range model.Graph.SparseInitializer {
			if slices.Contains(names, sparse.GetValues().GetName()) {
				kept.SparseInitializer = append(kept.SparseInitializer, sparse)
			}
		}
		g.Replace(kept)
		g.Input(UnusedInput, onnxir.Bool)
		return nil
	}
}
