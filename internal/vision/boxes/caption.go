package boxes

import (
	"fmt"
	"image"
	"strings"
	"sync"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

const maxCaption = 64 // code points

var typeface = sync.OnceValue(func() *opentype.Font {
	parsed, _ := opentype.Parse(goregular.TTF) // it is compiled in
	return parsed
})

// Describe returns the caption of a box. Its label may be empty, and its score nil.
func Describe(label string, score *float64) string {
	if score == nil {
		return label
	}
	return strings.TrimSpace(fmt.Sprintf("%.*s %.2f", maxCaption-5, label, *score))
}

// Caption writes on a tag in the pen's colour, above the outline of r or, where there is no room, inside it.
// The letters grow with the canvas. The font has Latin, Greek and Cyrillic ones.
func (c Canvas) Caption(r image.Rectangle, text string, pen Pen) {
	if text == "" || !r.Overlaps(c.Bounds()) {
		return
	}
	text = fmt.Sprintf("%.*s", maxCaption, text)
	size := min(max((c.Width+c.Height)/80, 12), 96)
	face, _ := opentype.NewFace(typeface(), &opentype.FaceOptions{Size: float64(size), DPI: 72}) // it never fails
	margin := size / 6
	metrics := face.Metrics()
	ink := image.NewAlpha(image.Rect(0, 0, font.MeasureString(face, text).Ceil()+2*margin, metrics.Height.Ceil()+margin))
	(&font.Drawer{Dst: ink, Src: image.Opaque, Face: face, Dot: fixed.P(margin, metrics.Ascent.Ceil())}).DrawString(text)

	corner := image.Pt(max(min(r.Min.X-pen.reach(), c.Width-ink.Rect.Dx()), 0), r.Min.Y-ink.Rect.Dy())
	if corner.Y < 0 {
		corner.Y = max(r.Min.Y, 0)
	}
	letters := 255
	if 299*int(pen.Color[0])+587*int(pen.Color[1])+114*int(pen.Color[2]) > 128_000 {
		letters = 0
	}
	tag := ink.Rect.Add(corner).Intersect(c.Bounds())
	for y := tag.Min.Y; y < tag.Max.Y; y++ {
		for x := tag.Min.X; x < tag.Max.X; x++ {
			cover := int(ink.AlphaAt(x-corner.X, y-corner.Y).A)
			for i, ground := range pen.Color {
				c.Row(y)[3*x+i] = uint8((cover*letters + (255-cover)*int(ground)) / 255)
			}
		}
	}
}
