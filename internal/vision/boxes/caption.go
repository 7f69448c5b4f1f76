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
	parsed, _ := opentype.Parse(goregular.TTF) // the font is compiled in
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
// The letters grow with the canvas. The font covers Latin, Greek and Cyrillic.
func (c Canvas) Caption(r image.Rectangle, text string, pen Pen) {
	if text == "" || !r.Overlaps(c.Bounds()) {
		return
	}
	text = fmt.Sprintf("%.*s", maxCaption, text)
	size := min(max((c.Width+c.Height)/80, 12), 96)
	glyphs := renderText(text, size)

	left := max(min(r.Min.X-pen.radius(), c.Width-glyphs.Rect.Dx()), 0)
	corner := image.Pt(left, r.Min.Y-glyphs.Rect.Dy())
	if corner.Y < 0 {
		corner.Y = max(r.Min.Y, 0)
	}
	textShade := 255
	isLightPen := 299*int(pen.Color[0])+587*int(pen.Color[1])+114*int(pen.Color[2]) > 128_000
	if isLightPen {
		textShade = 0
	}

	tag := glyphs.Rect.Add(corner).Intersect(c.Bounds())
	for y := tag.Min.Y; y < tag.Max.Y; y++ {
		for x := tag.Min.X; x < tag.Max.X; x++ {
			coverage := int(glyphs.AlphaAt(x-corner.X, y-corner.Y).A)
			for i, background := range pen.Color {
				c.Row(y)[3*x+i] = uint8((coverage*textShade + (255-coverage)*int(background)) / 255)
			}
		}
	}
}

// renderText returns how much of each pixel a line of text covers, with a margin around it.
func renderText(text string, size int) *image.Alpha {
	face, _ := opentype.NewFace(typeface(), &opentype.FaceOptions{Size: float64(size), DPI: 72}) // NewFace never fails
	margin := size / 6
	metrics := face.Metrics()
	width := font.MeasureString(face, text).Ceil() + 2*margin
	glyphs := image.NewAlpha(image.Rect(0, 0, width, metrics.Height.Ceil()+margin))
	drawer := font.Drawer{Dst: glyphs, Src: image.Opaque, Face: face, Dot: fixed.P(margin, metrics.Ascent.Ceil())}
	drawer.DrawString(text)
	return glyphs
}
