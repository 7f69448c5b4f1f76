package boxes

import (
	"image"
	"math"

	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// Canvas is an RGB image to draw on. What falls outside of it is left out, and costs nothing.
type Canvas struct{ pixels.Image }

// NewCanvas returns an RGB copy of an image.
func NewCanvas(m pixels.Image) Canvas {
	if m.Channels == 3 {
		return Canvas{m.Clone()}
	}
	return Canvas{m.RGB()}
}

// Pen draws lines with no antialiasing. As in OpenCV, a thickness above 1 reaches (thickness+1)/2 pixels to each
// side of a line.
type Pen struct {
	Color     Color
	Thickness int
}

// radius returns how many pixels the pen covers to each side of a line.
func (p Pen) radius() int {
	if p.Thickness <= 1 {
		return 0
	}
	return (min(p.Thickness, maxCoordinate) + 1) / 2
}

// Outline draws along the outermost pixels of a rectangle, unless it is empty.
func (c Canvas) Outline(r image.Rectangle, pen Pen) {
	if r.Empty() {
		return
	}
	last := r.Max.Sub(image.Pt(1, 1))
	for _, corner := range []image.Point{{last.X, r.Min.Y}, {r.Min.X, last.Y}} {
		c.line(r.Min, corner, pen)
		c.line(corner, last, pen)
	}
}

// Grid draws the edges of a grid in pixels, and then its inner lines.
func (c Canvas) Grid(g Grid, border, inner Pen) {
	at := func(column, row int) image.Point {
		p := g.at(column, row)
		return image.Pt(truncate(p.X+epsilon), truncate(p.Y+epsilon))
	}
	down := func(column int, pen Pen) { c.line(at(column, 0), at(column, g.Rows), pen) }
	across := func(row int, pen Pen) { c.line(at(0, row), at(g.Columns, row), pen) }
	down(0, border)
	down(g.Columns, border)
	across(0, border)
	across(g.Rows, border)
	for column := 1; column < g.Columns; column++ {
		down(column, inner)
	}
	for row := 1; row < g.Rows; row++ {
		across(row, inner)
	}
}

func (c Canvas) fill(r image.Rectangle, color Color) {
	r = r.Intersect(c.Bounds())
	for y := r.Min.Y; y < r.Max.Y; y++ {
		for span := c.Row(y)[3*r.Min.X : 3*r.Max.X]; len(span) >= 3; span = span[3:] {
			*(*Color)(span) = color
		}
	}
}

func (c Canvas) line(a, b image.Point, pen Pen) {
	if b.X < a.X {
		a, b = b, a
	}
	if pen.radius() > 0 {
		c.thickLine(a, b, pen)
		return
	}
	// This is Bresenham's line in closed form, so that it can start where it enters the canvas.
	d := b.Sub(a)
	down := 1
	if d.Y < 0 {
		d.Y = -d.Y
		down = -1
	}
	// minorSteps returns how far the line has moved on its shorter axis, after some steps on its longer one.
	minorSteps := func(steps, minor, major int) int { return (2*steps*minor + major - 1) / max(2*major, 2) }
	if d.X >= d.Y {
		for x := max(a.X, 0); x <= min(b.X, c.Width-1); x++ {
			y := a.Y + down*minorSteps(x-a.X, d.Y, d.X)
			c.fill(image.Rect(x, y, x+1, y+1), pen.Color)
		}
		return
	}
	for y := max(min(a.Y, b.Y), 0); y <= min(max(a.Y, b.Y), c.Height-1); y++ {
		x := a.X + minorSteps(down*(y-a.Y), d.X, d.Y)
		c.fill(image.Rect(x, y, x+1, y+1), pen.Color)
	}
}

// thickLine fills what is within the pen's radius of a segment: a band, and a disc at each end.
func (c Canvas) thickLine(a, b image.Point, pen Pen) {
	radius := pen.radius()
	r := float64(radius)
	dx := float64(b.X - a.X)
	dy := float64(b.Y - a.Y)
	length := math.Hypot(dx, dy)
	for y := max(min(a.Y, b.Y)-radius, 0); y <= min(max(a.Y, b.Y)+radius, c.Height-1); y++ {
		paint := func(origin int, from, to float64) {
			first := truncate(math.Ceil(from - epsilon))
			last := truncate(math.Floor(to + epsilon))
			c.fill(image.Rectangle{Min: image.Pt(origin+first, y), Max: image.Pt(origin+last+1, y+1)}, pen.Color)
		}
		for _, end := range []image.Point{a, b} {
			if rise := math.Abs(float64(y - end.Y)); rise <= r {
				half := math.Sqrt(r*r - rise*rise)
				paint(end.X, -half, half)
			}
		}
		if length > 0 { // the band is between the ends, and near enough to the line
			rise := float64(y - a.Y)
			alongFrom, alongTo := solveRange(dx, rise*dy, 0, dx*dx+dy*dy)
			besideFrom, besideTo := solveRange(dy, -rise*dx, -r*length, r*length)
			paint(a.X, max(alongFrom, besideFrom), min(alongTo, besideTo))
		}
	}
}

// solveRange returns the range of x in which slope*x + offset is between low and high.
func solveRange(slope, offset, low, high float64) (from, to float64) {
	switch {
	case slope != 0:
		a := (low - offset) / slope
		b := (high - offset) / slope
		return min(a, b), max(a, b)
	case low <= offset && offset <= high:
		return -maxCoordinate, maxCoordinate
	default:
		return maxCoordinate, -maxCoordinate
	}
}
