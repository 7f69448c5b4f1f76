package passes

import (
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// Split returns a pass that moves a model's large weights to a file of their own, in the folder that newFolder makes.
// ONNX Runtime maps such weights, where it would otherwise copy them twice.
//
// The pass does not apply to a model that has external weights already.
func Split(newFolder func() (string, error)) Pass {
	return func(g *onnxir.Graph) error {
		if !g.HasLargeWeights() || len(g.ExternalTensors()) > 0 {
			return nil
		}
		folder, err := newFolder()
		if err == nil {
			err = g.MoveWeights(folder)
		}
		if err != nil {
			return fmt.Errorf("the weights cannot be mapped from a temporary file, so they take more memory: %w", err)
		}
		return nil
	}
}
