package boxes

import (
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

const gridDoc = "The grid's corners come from the optional input `corners` ([4,2]), or else from the key `corners`, and are otherwise the image's own."

var cornersPort = dag.Port{Name: "corners", Type: tensor.TypeOf(tensor.AnyNumber, 4, 2), Optional: true}

type grid struct {
	Columns int         `key:"columns,required" min:"1" max:"4096" doc:"The number of cells from left to right."`
	Rows    int         `key:"rows,required" min:"1" max:"4096" doc:"The number of cells from top to bottom."`
	Corners [][]float64 `key:"corners" doc:"The top left, top right, bottom left and bottom right corners, each as [x, y]."`
	Units   string      `key:"units" enum:"pixels,fractions" doc:"What the corners are given in."`
}

var usualGrid = grid{Units: "pixels"}

func (g *grid) check() error {
	if g.Corners == nil {
		return nil
	}
	if len(g.Corners) != 4 || slices.ContainsFunc(g.Corners, func(point []float64) bool { return len(point) != 2 }) {
		return dag.KeyErrorf("corners", "expected four corners, each as [x, y]")
	}
	if _, err := g.through(slices.Concat(g.Corners...)); err != nil {
		return dag.KeyErrorf("corners", "%w", err)
	}
	return nil
}

// through returns the grid with the given corners, as x and y in turn.
func (g *grid) through(v []float64) (boxes.Grid, error) {
	laid := boxes.Grid{Columns: g.Columns, Rows: g.Rows}
	for i := range laid.Corners {
		laid.Corners[i] = boxes.Point{X: v[2*i], Y: v[2*i+1]}
	}
	c := laid.Corners
	top := boxes.Point{X: c[1].X - c[0].X, Y: c[1].Y - c[0].Y}
	bottom := boxes.Point{X: c[3].X - c[2].X, Y: c[3].Y - c[2].Y}
	if crossed := top.X*bottom.X+top.Y*bottom.Y < 0; crossed || !laid.Finite() {
		return laid, invalidf("the corners are %v: expected finite ones, in the order top left, top right, bottom left, bottom right", v)
	}
	return laid, nil
}

// over returns the grid in an image's pixels. corners may be absent.
func (g *grid) over(m pixels.Image, corners tensor.Tensor) (boxes.Grid, error) {
	v := slices.Concat(g.Corners...)
	fractions := g.Units == "fractions"
	if !corners.Absent() {
		v = corners.Float64s()
	} else if len(v) == 0 {
		v = []float64{0, 0, 1, 0, 0, 1, 1, 1}
		fractions = true
	}
	laid, err := g.through(v)
	if fractions {
		laid = laid.Pixels(m.Width, m.Height)
	}
	return laid, err
}
