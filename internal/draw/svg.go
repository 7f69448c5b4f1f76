package draw

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/tutti-gateway/tutti/dag"
)

// Sizes in pixels, for a monospace font of 12.
const (
	charWidth  = 7.3
	lineHeight = 16.0
	padding    = 8.0
	gap        = 22.0
)

// cell is a place in a layer: a box, an arrow's label, or a point that an arrow passes.
type cell struct {
	lines         []string
	style         string // of the rectangle; empty for none
	above         []*cell
	x, y          float64 // the middle of the top edge
	width, height float64
}

// SVG returns a picture of the plans, side by side.
func SVG(plans []*dag.Plan) string {
	var body strings.Builder
	left, bottom := gap, 0.0
	for _, plan := range plans {
		p := newPicture(plan)
		layers, routes := p.layers()
		width, height := place(layers, left, 2*gap)
		fmt.Fprintf(&body, `<text x="%.0f" y="%.0f" font-weight="bold">%s</text>`+"\n", left+width/2, gap+padding, html.EscapeString(p.name))
		for _, route := range routes {
			writeRoute(&body, route)
		}
		for _, c := range slices.Concat(layers...) {
			writeCell(&body, c)
		}
		left, bottom = left+width+2*gap, max(bottom, height)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" font-family="monospace" font-size="12" text-anchor="middle">
<marker id="tip" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto"><path d="M0 0L8 4L0 8z" fill="#667"/></marker>
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, left-gap, bottom, body.String())
}

// layers puts boxes on the even layers. An arrow has its label on the layer below its source, and a point on every
// other layer that it crosses, so that it passes through no box.
func (p picture) layers() (layers, routes [][]*cell) {
	depths := make([]int, len(p.boxes))
	for _, a := range slices.SortedStableFunc(slices.Values(p.arrows), func(a, b *arrow) int { return a.to - b.to }) {
		depths[a.to] = max(depths[a.to], depths[a.from]+2)
	}
	layers = make([][]*cell, slices.Max(depths)+1)
	cells := make([]*cell, len(p.boxes))
	for i, b := range p.boxes {
		if cells[i] = (&cell{lines: b.lines, style: `rx="14" fill="#f2f2f2" stroke="#667"`}); b.isStep {
			cells[i].style = `rx="3" fill="#dfeafc" stroke="#357"`
		}
		layers[depths[i]] = append(layers[depths[i]], cells[i])
	}
	for _, a := range p.arrows {
		route := []*cell{cells[a.from]}
		for depth := depths[a.from] + 1; depth < depths[a.to]; depth++ {
			c := &cell{above: route[len(route)-1:]}
			if len(route) == 1 {
				c.lines, c.style = a.lines, `fill="white"`
			}
			layers[depth], route = append(layers[depth], c), append(route, c)
		}
		cells[a.to].above = append(cells[a.to].above, route[len(route)-1])
		routes = append(routes, append(route, cells[a.to]))
	}
	return layers, routes
}

// place centres each layer, with its cells in the order of those that they hang from.
func place(layers [][]*cell, left, top float64) (width, bottom float64) {
	for _, layer := range layers {
		x, height := 0.0, 0.0
		slices.SortStableFunc(layer, func(a, b *cell) int { return cmp.Compare(a.anchor(), b.anchor()) })
		for _, c := range layer {
			for _, line := range c.lines {
				c.width = max(c.width, float64(uniseg.StringWidth(line))*charWidth+2*padding)
			}
			c.x, c.y, c.height = x+c.width/2, top, float64(len(c.lines))*lineHeight+padding
			x, height = x+c.width+gap, max(height, c.height)
		}
		for _, c := range layer {
			if c.x -= (x - gap) / 2; c.lines == nil {
				c.height = height
			}
		}
		width, top = max(width, x-gap), top+height+gap
	}
	for _, c := range slices.Concat(layers...) {
		c.x += left + width/2
	}
	return width, top
}

func (c *cell) anchor() (x float64) {
	for _, other := range c.above {
		x += other.x / float64(len(c.above))
	}
	return x
}

func writeRoute(svg *strings.Builder, route []*cell) {
	x, y := route[0].x, route[0].y+route[0].height
	fmt.Fprintf(svg, `<path fill="none" stroke="#667" marker-end="url(#tip)" d="M%.0f %.0f`, x, y)
	for i, c := range route[1:] {
		next := c.x
		if i == len(route)-2 { // meet a box at its nearest point, so that arrows do not pile up
			next = min(max(x, c.x-c.width/3), c.x+c.width/3)
		}
		fmt.Fprintf(svg, "C%.0f %.0f %.0f %.0f %.0f %.0f", x, (y+c.y)/2, next, (y+c.y)/2, next, c.y)
		if x, y = c.x, c.y+c.height; i < len(route)-2 {
			fmt.Fprintf(svg, "V%.0f", y)
		}
	}
	svg.WriteString("\"/>\n")
}

func writeCell(svg *strings.Builder, c *cell) {
	if c.style != "" {
		fmt.Fprintf(svg, `<rect x="%.0f" y="%.0f" width="%.0f" height="%.0f" %s/>`+"\n", c.x-c.width/2, c.y, c.width, c.height, c.style)
	}
	for i, line := range c.lines {
		fmt.Fprintf(svg, `<text x="%.0f" y="%.0f">%s</text>`+"\n", c.x, c.y+float64(i+1)*lineHeight, html.EscapeString(line))
	}
}
