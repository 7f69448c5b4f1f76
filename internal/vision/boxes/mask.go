package boxes

import (
	"fmt"
	"image"
	"slices"
)

// Mask has a class for each of its pixels, row by row.
type Mask struct {
	Width, Height int
	Classes       []int64
}

// Tint says how a mask is drawn.
type Tint struct {
	// Colors has the colours of the first classes. Other classes take theirs from Palette.
	Colors []Color
	// Opacity is from 0 to 1.
	Opacity float64
	// Background, if not nil, is a class that is not drawn.
	Background *int64
}

// Mask stretches a mask over a region, which may reach past the edges, and blends its colours in. Each pixel takes the
// nearest class. For the colours alone, draw on a canvas of the mask's size with an opacity of 1.
func (c Canvas) Mask(m Mask, region image.Rectangle, tint Tint) error {
	if len(m.Classes) == 0 {
		return fmt.Errorf("the mask has %d by %d pixels, so it is empty", m.Width, m.Height)
	}
	isBackground := func(class int64) bool { return tint.Background != nil && class == *tint.Background }
	isInvalid := func(class int64) bool {
		inRange := class >= 0 && class < MaxClasses
		return !inRange && !isBackground(class)
	}
	if at := slices.IndexFunc(m.Classes, isInvalid); at >= 0 {
		return fmt.Errorf("the mask has the class %d, and classes are from 0 to %d", m.Classes[at], MaxClasses-1)
	}

	lastClass := min(max(slices.Max(m.Classes), 0), MaxClasses-1)
	colors := Palette(tint.Colors, int(lastClass)+1)
	nearest := func(at, from, to int) int { return (2*at + 1) * to / (2 * from) }
	shown := region.Intersect(c.Bounds())
	columns := make([]int, shown.Dx())
	for i := range columns {
		columns[i] = nearest(shown.Min.X+i-region.Min.X, region.Dx(), m.Width)
	}
	for y := shown.Min.Y; y < shown.Max.Y; y++ {
		classes := m.Classes[nearest(y-region.Min.Y, region.Dy(), m.Height)*m.Width:]
		row := c.Row(y)[3*shown.Min.X:]
		for x, column := range columns {
			if class := classes[column]; !isBackground(class) {
				for i, part := range colors[class] {
					// The conversions keep the products from being fused, which some CPUs would round otherwise.
					row[3*x+i] = uint8(float64(tint.Opacity*float64(part)) + float64((1-tint.Opacity)*float64(row[3*x+i])))
				}
			}
		}
	}
	return nil
}
