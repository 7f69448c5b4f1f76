package passes

import (
	"strconv"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// ExposeLookup returns a pass that adds the two outputs by which a lookup is checked after a call: its indices as a
// vector of int64, and the shape of its table. names are those of the two. number tells a model's lookups apart.
func ExposeLookup(lookup Lookup, number int) (_ Pass, names []string) {
	prefix := onnxir.Prefix + "lookup/" + strconv.Itoa(number)
	indices := prefix + "/indices"
	shape := prefix + "/shape"
	pass := func(g *onnxir.Graph) error {
		g.ExposeAs(indices, g.Reshape(g.Cast(onnxir.Value(lookup.Indices), onnxir.Int64), -1), onnxir.Int64)
		g.ExposeAs(shape, g.Op("Shape", onnxir.Value(lookup.Table)), onnxir.Int64)
		return nil
	}
	return pass, []string{indices, shape}
}
