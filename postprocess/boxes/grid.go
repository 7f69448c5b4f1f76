package boxes

import (
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

const gridDoc = "The grid's corners come from the optional input `corners` ([4,2]), or else from the key " +
	"`corners`, and are otherwise the image's own."

var cornersPort = dag.Port{Name: "corners", Type: tensor.TypeOf(tensor.AnyNumber, 4, 2), Optional: true}

type grid struct {
	Columns int         `key:"columns,required" min:"1" max:"4096" doc:"The number of cells from left to right."`
	Rows    int         `key:"rows,required" min:"1" max:"4096" doc:"The number of cells from top to bottom."`
	Corners [][]float64 `key:"corners" doc:"The top left, top right, bottom left and bottom right corners, each as [x, y]."`
	Units   string      `key:"units" enum:"pixels,fractions" doc:"What the corners are given in."`
}

var defaultGrid = grid{Units: "pixels"}

func (g *grid) check() error {
	if g.Corners == nil {
		return nil
	}
	if len(g.Corners) != 4 || slices.ContainsFunc(g.Corners, func(point []float64) bool { return len(point) != 2 }) {
		return dag.KeyErrorf("corners", "expected four corners, each as [x, y]")
	}
	if _, err := g.withCorners(slices.Concat(g.Corners...)); err != nil {
		return dag.KeyErrorf("corners", "%w", err)
	}
	return nil
}

// withCorners returns the grid with the given corners, as x and y in turn.
func (g *grid) withCorners(coords []float64) (boxes.Grid, error) {
	layout := boxes.Grid{Columns: g.Columns, Rows: g.Rows}
	for i := range layout.Corners {
		layout.Corners[i] = boxes.Point{X: coords[2*i], Y: coords[2*i+1]}
	}
	c := layout.Corners
	top := boxes.Point{X: c[1].X - c[0].X, Y: c[1].Y - c[0].Y}
	bottom := boxes.Point{X: c[3].X - c[2].X, Y: c[3].Y - c[2].Y}
	if crossed := top.X*bottom.X+top.Y*bottom.Y < 0; crossed || !layout.Finite() {
		return layout, invalidf("the corners are %v: expected finite ones, in the order top left, top right, "+
			"bottom left, bottom right", coords)
	}
	return layout, nil
}

// inImage returns the grid in an image's pixels. If corners is absent, it takes the config's, or else the image's own.
func (g *grid) inImage(img pixels.Image, corners tensor.Tensor) (boxes.Grid, error) {
	coords := slices.Concat(g.Corners...)
	fractions := g.Units == "fractions"
	if !corners.Absent() {
		coords = corners.Float64s()
	} else if len(coords) == 0 {
		coords = []float64{0, 0, 1, 0, 0, 1, 1, 1}
		fractions = true
	}
	layout, err := g.withCorners(coords)
	if fractions {
		layout = layout.Pixels(img.Width, img.Height)
	}
	return layout, err
}
