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

// SVG returns a picture of the plans, side by side.
func SVG(plans []Subject) string {
	const top = 2 * gap
	var body strings.Builder
	left := gap
	bottom := 0.0
	for _, plan := range plans {
		f := Layout(plan)
		fmt.Fprintf(&body, `<text x="%.0f" y="%.0f" font-weight="bold">%s</text>`+"\n", left+f.Width/2, gap+padding, html.EscapeString(plan.Name()))
		for _, path := range f.Paths {
			fmt.Fprintf(&body, `<path fill="none" stroke="#667" marker-end="url(#tip)" transform="translate(%.0f %.0f)" d="%s"/>`+"\n", left, top, path)
		}
		for _, c := range f.Cells {
			fmt.Fprintf(&body, `<rect x="%.0f" y="%.0f" width="%.0f" height="%.0f" %s/>`+"\n", left+c.X-c.Width/2, top+c.Y, c.Width, c.Height, styles[c.Role])
			for i, line := range c.Lines {
				fmt.Fprintf(&body, `<text x="%.0f" y="%.0f">%s</text>`+"\n", left+c.X, top+c.Y+float64(i+1)*lineHeight, html.EscapeString(line))
			}
		}
		left = left + f.Width + 2*gap
		bottom = max(bottom, top+f.Height+gap)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" font-family="monospace" font-size="12" text-anchor="middle">
<marker id="tip" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto"><path d="M0 0L8 4L0 8z" fill="#667"/></marker>
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, left-gap, bottom, body.String())
}
