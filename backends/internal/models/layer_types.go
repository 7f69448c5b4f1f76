package models

import "fmt"

// The two types of layer, as config.json names them. A token of a local layer sees only those within a window.
const (
	globalLayer = "full_attention"
	localLayer  = "sliding_attention"
)

// checkLayerTypes refuses a layer_types that does not have one of the two types for each layer. It may be nil.
func checkLayerTypes(types []string, layers int) error {
	for _, layerType := range types {
		if layerType != globalLayer && layerType != localLayer {
			return fmt.Errorf("layer_types has %.40q, expected %s or %s", layerType, globalLayer, localLayer)
		}
	}
	if types != nil && len(types) != layers {
		return fmt.Errorf("layer_types has %d entries for %d layers", len(types), layers)
	}
	return nil
}
