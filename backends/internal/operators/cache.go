package operators

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// A Cache is one layer's keys and values of earlier tokens. Each is a plane of [rows, heads, room, head size].
type Cache struct {
	Keys, Values onnxir.Value
	// Lengths has the number of tokens in each row, as int32.
	Lengths onnxir.Value
}

// Append writes the plane after, in which one part of each row of x follows that row's tokens in the plane before.
// A part is as wide as a plane's heads are together. If the two planes have the same memory, nothing else is copied.
func Append(g *onnxir.Graph, after, before, lengths, x onnxir.Value, part int) {
	g.With(onnxir.Int("part", part)).OpAs(after, AppendName, before, lengths, x)
}

// CachedAttention returns the mixture of a cache's values for the first part of each row of x. byDistance may be empty.
func CachedAttention(g *onnxir.Graph, cache Cache, x onnxir.Value, scale float32, byDistance onnxir.Value) onnxir.Value {
	return g.With(onnxir.Float("scale", scale)).Op(CachedAttentionName, cache.Keys, cache.Lengths, x, cache.Values, byDistance)
}

var appendOperator = Operator{
	Name:     AppendName,
	Inputs:   []onnxir.Type{onnxir.Float32, onnxir.Int32, onnxir.Float32},
	Required: 3,
	Bind: func(attributes Attributes) func(*Call) error {
		part := attributes.Int("part")
		return func(c *Call) error { return computeAppend(part, c) }
	},
}

var cachedAttentionOperator = Operator{
	Name:     CachedAttentionName,
	Inputs:   []onnxir.Type{onnxir.Float32, onnxir.Int32, onnxir.Float32, onnxir.Float32, onnxir.Float32},
	Required: 4,
	Bind: func(attributes Attributes) func(*Call) error {
		scale := attributes.Float("scale")
		return func(c *Call) error { return computeCachedAttention(scale, c) }
	},
}

// readCache reads the first three inputs of either operator. Lengths count from least: 0 before a token is appended,
// when there must be room for it, and 1 after that.
func readCache(c *Call, least int) (a kernels.CachedAttention, _ error) {
	plane := c.Inputs[0]
	lengths := c.Inputs[1]
	x := c.Inputs[2]
	if len(plane.Shape) != 4 || slices.Min(plane.Shape) < 1 {
		return a, misfit("plane", plane)
	}
	a.Heads = int(plane.Shape[1])
	a.Room = int(plane.Shape[2])
	a.HeadSize = plane.width()
	a.Keys = elements[float32](plane)

	if len(x.Shape) != 2 || x.Shape[0] != plane.Shape[0] || x.width() < a.Heads*a.HeadSize {
		return a, misfit("x", x)
	}
	a.Queries = elements[float32](x)
	a.Stride = x.width()

	if !slices.Equal(lengths.Shape, plane.Shape[:1]) {
		return a, misfit("lengths", lengths)
	}
	a.Lengths = make([]int, plane.Shape[0])
	for row, length := range elements[int32](lengths) {
		a.Lengths[row] = int(length)
	}
	if slices.Min(a.Lengths) < least || slices.Max(a.Lengths) >= a.Room+least {
		return a, misfit("lengths", lengths)
	}
	return a, nil
}

func computeAppend(part int, c *Call) error {
	a, err := readCache(c, 0)
	if err != nil {
		return err
	}
	width := a.Heads * a.HeadSize
	if part < 0 || part >= a.Stride/width {
		return misfit("x", c.Inputs[2])
	}
	after, err := c.Allocate(c.Inputs[0].Shape)
	if err != nil {
		return err
	}
	if &after[0] != &a.Keys[0] {
		copy(after, a.Keys)
	}
	for row, length := range a.Lengths {
		entry := a.Queries[row*a.Stride+part*width:]
		for head := range a.Heads {
			place := (row*a.Heads+head)*a.Room + length
			copy(after[place*a.HeadSize:], entry[head*a.HeadSize:][:a.HeadSize])
		}
	}
	return nil
}

func computeCachedAttention(scale float32, c *Call) error {
	a, err := readCache(c, 1)
	if err != nil {
		return err
	}
	a.Scale = scale
	values := c.Inputs[3]
	if !slices.Equal(values.Shape, c.Inputs[0].Shape) {
		return misfit("values", values)
	}
	a.Values = elements[float32](values)
	a.ByDistance, err = byDistanceOf(c.Inputs[4], a.Heads)
	if err != nil {
		return err
	}

	out, err := c.Allocate(c.Inputs[2].withWidth(a.Heads * a.HeadSize))
	if err != nil {
		return err
	}
	kernels.Fastest().CachedAttention(a, out, c.Threads)
	return nil
}
