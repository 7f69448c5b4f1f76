package draw

import (
	"fmt"
	"html"
	"strings"
)

var styles = map[string]string{
	portRole:  `rx="14" fill="#f2f2f2" stroke="#667"`,
	stepRole:  `rx="3" fill="#dfeafc" stroke="#357"`,
	labelRole: `fill="white"`,
}

// svgPage takes the width, the height and the content.
const svgPage = `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f"` +
	` font-family="monospace" font-size="12" text-anchor="middle">
<marker id="tip" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto"><path d="M0 0L8 4L0 8z" fill="#667"/></marker>
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`

// figureTop leaves room for a plan's name above its figure.
const figureTop = 2 * gap

// SVG returns a picture of the plans, side by side.
func SVG(plans []Subject) string {
	var body strings.Builder
	left := gap
	bottom := 0.0
	for _, plan := range plans {
		figure := Layout(plan)
		writeFigure(&body, plan.Name(), figure, left)
		left += figure.Width + 2*gap
		bottom = max(bottom, figureTop+figure.Height+gap)
	}
	return fmt.Sprintf(svgPage, left-gap, bottom, body.String())
}

func writeFigure(svg *strings.Builder, name string, figure Figure, left float64) {
	writeLine := func(format string, args ...any) { fmt.Fprintf(svg, format+"\n", args...) }

	writeLine(`<text x="%.0f" y="%.0f" font-weight="bold">%s</text>`, left+figure.Width/2, gap+padding, html.EscapeString(name))
	for _, path := range figure.Paths {
		writeLine(`<path fill="none" stroke="#667" marker-end="url(#tip)" transform="translate(%.0f %.0f)" d="%s"/>`,
			left, figureTop, path)
	}
	for _, c := range figure.Cells {
		x := left + c.X
		y := figureTop + c.Y
		writeLine(`<rect x="%.0f" y="%.0f" width="%.0f" height="%.0f" %s/>`, x-c.Width/2, y, c.Width, c.Height, styles[c.Role])
		for i, line := range c.Lines {
			writeLine(`<text x="%.0f" y="%.0f">%s</text>`, x, y+float64(i+1)*lineHeight, html.EscapeString(line))
		}
	}
}
