// Package boxes has the geometry of bounding boxes and grids, reads detectors' outputs, and draws the results.
package boxes

import (
	"image"
	"math"
)

// maxCoordinate bounds a coordinate in pixels. The bound is outside any image, and its square fits an int.
const maxCoordinate = 1 << 28

// Box is a rectangle from its top left corner to its bottom right one, in pixels or in fractions of an image.
type Box struct{ X1, Y1, X2, Y2 float64 }

// Unit is a whole image, in fractions.
var Unit = Box{X1: 0, Y1: 0, X2: 1, Y2: 1}

// Centered returns the box with a centre and a size.
func Centered(x, y, width, height float64) Box {
	return Box{X1: x - width/2, Y1: y - height/2, X2: x + width/2, Y2: y + height/2}
}

// FromRect returns the box around whole pixels.
func FromRect(r image.Rectangle) Box {
	return Box{X1: float64(r.Min.X), Y1: float64(r.Min.Y), X2: float64(r.Max.X), Y2: float64(r.Max.Y)}
}

// Width returns the box's width, which is negative if the corners are swapped.
func (b Box) Width() float64 { return b.X2 - b.X1 }

// Height returns the box's height, which is negative if the corners are swapped.
func (b Box) Height() float64 { return b.Y2 - b.Y1 }

// Center returns the middle of the box.
func (b Box) Center() (x, y float64) { return (b.X1 + b.X2) / 2, (b.Y1 + b.Y2) / 2 }

// Finite reports whether no coordinate is NaN or infinite.
func (b Box) Finite() bool { return isFinite(b.Width()) && isFinite(b.Height()) }

// Empty reports whether the box has no area. One with a NaN has none.
func (b Box) Empty() bool { return !(b.X1 < b.X2 && b.Y1 < b.Y2) }

// WithAspect grows the short side about the centre, until width / height is ratio. A ratio of 0 changes nothing.
func (b Box) WithAspect(ratio float64) Box {
	if ratio <= 0 {
		return b
	}
	x, y := b.Center()
	return Centered(x, y, max(b.Width(), b.Height()*ratio), max(b.Height(), b.Width()/ratio))
}

// Scaled multiplies both sides about the centre.
func (b Box) Scaled(factor float64) Box {
	if factor == 1 {
		return b
	}
	x, y := b.Center()
	return Centered(x, y, b.Width()*factor, b.Height()*factor)
}

// Within takes b as fractions of a region, and returns it in the region's own units. This undoes a crop or a
// letterbox, where the region is the part of the first image that the second one shows.
func (b Box) Within(region Box) Box {
	w := region.Width()
	h := region.Height()
	return Box{X1: region.X1 + w*b.X1, Y1: region.Y1 + h*b.Y1, X2: region.X1 + w*b.X2, Y2: region.Y1 + h*b.Y2}
}

// Pixels turns fractions of an image into pixels.
func (b Box) Pixels(width, height int) Box {
	return b.Within(Box{X1: 0, Y1: 0, X2: float64(width), Y2: float64(height)})
}

// Fractions turns pixels into fractions of an image.
func (b Box) Fractions(width, height int) Box {
	w := float64(width)
	h := float64(height)
	return Box{X1: b.X1 / w, Y1: b.Y1 / h, X2: b.X2 / w, Y2: b.Y2 / h}
}

// Clip moves each edge that is outside of bounds onto them.
func (b Box) Clip(bounds Box) Box {
	x := func(v float64) float64 { return min(max(v, bounds.X1), bounds.X2) }
	y := func(v float64) float64 { return min(max(v, bounds.Y1), bounds.Y2) }
	return Box{X1: x(b.X1), Y1: y(b.Y1), X2: x(b.X2), Y2: y(b.Y2)}
}

// Round moves each edge to the nearest whole pixel, and halves upwards.
func (b Box) Round() image.Rectangle {
	return image.Rectangle{Min: image.Pt(round(b.X1), round(b.Y1)), Max: image.Pt(round(b.X2), round(b.Y2))}
}

// Truncate cuts the fraction off the top left corner, and rounds the size.
func (b Box) Truncate() image.Rectangle {
	corner := image.Pt(truncate(b.X1), truncate(b.Y1))
	return image.Rectangle{Min: corner, Max: corner.Add(image.Pt(round(b.Width()), round(b.Height())))}
}

// Overlap returns the intersection over union: the area that two boxes share, over the area that they cover.
func (b Box) Overlap(other Box) float64 {
	if b.X1 >= other.X2 || other.X1 >= b.X2 || b.Y1 >= other.Y2 || other.Y1 >= b.Y2 {
		return 0
	}
	shared := b.Clip(other).area()
	return shared / (b.area() + other.area() - shared)
}

func (b Box) area() float64 { return b.Width() * b.Height() }

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

// truncate drops the fraction of v, with a defined result for any number.
func truncate(v float64) int {
	if math.IsNaN(v) {
		return 0
	}
	return int(min(max(v, -maxCoordinate), maxCoordinate))
}

func round(v float64) int { return truncate(math.Floor(v + 0.5)) }
