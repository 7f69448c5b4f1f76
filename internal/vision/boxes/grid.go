package boxes

import "image"

// Point is a place in an image.
type Point struct{ X, Y float64 }

// Grid divides a quadrilateral into cells. Callers bound the numbers of columns and rows, which are at least 1.
type Grid struct {
	// Corners are the top left, top right, bottom left and bottom right ones.
	Corners       [4]Point
	Columns, Rows int
}

// Pixels turns corners that are fractions of an image into pixels.
func (g Grid) Pixels(width, height int) Grid {
	for i, p := range g.Corners {
		g.Corners[i] = Point{X: p.X * float64(width), Y: p.Y * float64(height)}
	}
	return g
}

// Finite reports whether no corner is NaN or infinite.
func (g Grid) Finite() bool {
	c := g.Corners
	return Box{X1: c[0].X, Y1: c[0].Y, X2: c[3].X, Y2: c[3].Y}.Finite() &&
		Box{X1: c[2].X, Y1: c[1].Y, X2: c[1].X, Y2: c[2].Y}.Finite()
}

// at returns the top left corner of a cell.
func (g Grid) at(column, row int) Point {
	between := func(a, b Point, i, n int) Point {
		return Point{
			X: a.X + (b.X-a.X)*float64(i)/float64(n),
			Y: a.Y + (b.Y-a.Y)*float64(i)/float64(n),
		}
	}
	c := g.Corners
	top := between(c[0], c[1], column, g.Columns)
	bottom := between(c[2], c[3], column, g.Columns)
	return between(top, bottom, row, g.Rows)
}

// Cells returns the upright box around each cell of a grid in pixels, row by row. Each box's sides are cut to whole
// numbers, the short side grows to aspect (width / height) unless that is 0, and the box is clipped to the image, which
// may leave it empty. Box.Truncate gives its pixels.
func (g Grid) Cells(aspect float64, width, height int) []Box {
	bounds := FromRect(image.Rect(0, 0, width, height))
	cells := make([]Box, 0, g.Columns*g.Rows)
	for row := range g.Rows {
		for column := range g.Columns {
			a := g.at(column, row)
			b := g.at(column+1, row)
			c := g.at(column, row+1)
			d := g.at(column+1, row+1)
			x := min(a.X, b.X, c.X, d.X)
			y := min(a.Y, b.Y, c.Y, d.Y)
			w := wholeLength(max(a.X, b.X, c.X, d.X) - x)
			h := wholeLength(max(a.Y, b.Y, c.Y, d.Y) - y)
			if aspect > 0 {
				wide := max(w, wholeLength(h*aspect))
				high := max(h, wholeLength(w/aspect))
				x -= (wide - w) / 2
				y -= (high - h) / 2
				w = wide
				h = high
			}
			cell := Box{X1: x + epsilon, Y1: y + epsilon, X2: x + epsilon + w, Y2: y + epsilon + h}.Clip(bounds)
			cell.X2 = min(cell.X1+wholeLength(cell.Width()+epsilon), bounds.X2)
			cell.Y2 = min(cell.Y1+wholeLength(cell.Height()+epsilon), bounds.Y2)
			cells = append(cells, cell)
		}
	}
	return cells
}

// epsilon keeps a rounding error from costing a whole pixel, as 0.29 * 100 would.
const epsilon = 1e-9

func wholeLength(length float64) float64 { return float64(truncate(length + epsilon)) }
