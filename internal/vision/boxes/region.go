package boxes

import (
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// RegionOutput is the part of a decoded image, or of a piece, that a later image shows, in fractions.
var RegionOutput = dag.Port{Name: "region", Type: tensor.TypeOf(tensor.FP32, 4)}

// RegionInput returns the port for the region that comes with another input.
func RegionInput(along string) dag.Port {
	return dag.Port{Name: RegionOutput.Name, Type: tensor.TypeOf(tensor.AnyNumber, 4), Optional: true, Along: along}
}

// ReadRegion reads a region from its tensor. An absent tensor stands for the whole image.
func ReadRegion(t tensor.Tensor) (Box, error) {
	if t.Absent() {
		return Unit, nil
	}
	v := t.Float64s()
	region := Box{X1: v[0], Y1: v[1], X2: v[2], Y2: v[3]}
	if !region.Finite() || region.Empty() {
		return region, dag.Errorf(dag.Invalid, "the region is %v: expected left, top, right and bottom, as fractions of the image", v)
	}
	return region, nil
}

// Append adds the box's left, top, right and bottom to a list.
func (b Box) Append(dst []float32) []float32 {
	return append(dst, float32(b.X1), float32(b.Y1), float32(b.X2), float32(b.Y2))
}

// Tensor returns the box's left, top, right and bottom as fp32[4].
func (b Box) Tensor() tensor.Tensor { return tensor.Vector(b.Append(nil)) }
