package passes

import (
	"path"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// Relocate returns a pass that has a model find its files of weights in another folder. locations has the path of each
// within that folder, by the name that it has in onnxir.Signature.ExternalData.
func Relocate(folder string, locations map[string]string) Pass {
	return func(g *onnxir.Graph) error {
		g.Edit()
		g.WeightsFolder = folder
		for _, weights := range g.ExternalTensors() {
			for _, entry := range weights.ExternalData {
				location, ok := locations[path.Clean(entry.GetValue())]
				if ok && entry.GetKey() == onnxir.LocationKey {
					entry.Value = &location
				}
			}
		}
		return nil
	}
}
