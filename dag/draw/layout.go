package draw

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

// Sizes in pixels, for a monospace font of 12.
const (
	charWidth  = 7.3
	lineHeight = 16.0
	padding    = 8.0
	gap        = 22.0
)

// What a cell shows.
const portRole, stepRole, labelRole = "port", "step", "label"

// Figure is a plan with everything in its place.
type Figure struct {
	Width  float64 `json:"width"`
	Height float64 `json:"height"`
	Cells  []*Cell `json:"cells"`
	// Paths are the arrows, in SVG's notation.
	Paths []string `json:"paths"`
}

// Cell is a place in a layer: a box, an arrow's label or, with no role, a point that an arrow passes.
type Cell struct {
	Role  string   `json:"role"`
	Step  string   `json:"step,omitempty"`
	Lines []string `json:"lines"`
	// X and Y are the middle of the top edge.
	X      float64 `json:"x"`
	Y      float64 `json:"y"`
	Width  float64 `json:"width"`
	Height float64 `json:"height"`

	above []*Cell
}

// Layout places a plan's inputs, steps and outputs from top to bottom.
func Layout(plan Subject) (f Figure) {
	layers, routes := newPicture(plan).layers()
	f.Width, f.Height = place(layers)
	f.Cells = slices.DeleteFunc(slices.Concat(layers...), func(c *Cell) bool { return c.Role == "" })
	for _, route := range routes {
		f.Paths = append(f.Paths, pathOf(route))
	}
	return f
}

// layers puts boxes on the even layers. An arrow has its label on the layer below its source, and a point on every
// other layer that it crosses, so that it passes through no box.
func (p picture) layers() (layers, routes [][]*Cell) {
	depths := make([]int, len(p.boxes))
	for _, a := range slices.SortedStableFunc(slices.Values(p.arrows), func(a, b *arrow) int { return a.to - b.to }) {
		depths[a.to] = max(depths[a.to], depths[a.from]+2)
	}
	p.sinkSources(depths)
	layers = make([][]*Cell, slices.Max(depths)+1)
	cells := make([]*Cell, len(p.boxes))
	for i, b := range p.boxes {
		cells[i] = (&Cell{Lines: b.lines, Role: portRole, Step: b.step})
		if b.step != "" {
			cells[i].Role = stepRole
		}
		layers[depths[i]] = append(layers[depths[i]], cells[i])
	}
	for _, a := range p.arrows {
		route := []*Cell{cells[a.from]}
		for depth := depths[a.from] + 1; depth < depths[a.to]; depth++ {
			c := &Cell{above: route[len(route)-1:]}
			// A label that only repeats a box is left out.
			if len(route) == 1 && !slices.Equal(a.lines, cells[a.from].Lines) && !slices.Equal(a.lines, cells[a.to].Lines) {
				c.Lines = a.lines
				c.Role = labelRole
			}
			layers[depth] = append(layers[depth], c)
			route = append(route, c)
		}
		cells[a.to].above = append(cells[a.to].above, route[len(route)-1])
		routes = append(routes, append(route, cells[a.to]))
	}
	return layers, routes
}

// sinkSources moves each step that reads nothing down to its first reader. From the top, its arrow would have to go
// around all that lies between.
func (p picture) sinkSources(depths []int) {
	first := map[int]int{}
	for _, a := range p.arrows {
		if depth, known := first[a.from]; depths[a.from] == 0 && p.boxes[a.from].step != "" && (!known || depths[a.to] < depth) {
			first[a.from] = depths[a.to]
		}
	}
	for source, depth := range first {
		depths[source] = depth - 2
	}
}

// place sizes the cells, and puts each as near as it fits below those that it hangs from.
func place(layers [][]*Cell) (width, bottom float64) {
	top := 0.0
	left := 0.0
	right := 0.0
	for _, layer := range layers {
		height := 0.0
		for _, c := range layer {
			for _, line := range c.Lines {
				c.Width = max(c.Width, float64(uniseg.StringWidth(line))*charWidth+2*padding)
				height = max(height, float64(len(c.Lines))*lineHeight+padding)
			}
		}
		spread(layer)
		for _, c := range layer {
			c.Y = top
			c.Height = height
			if c.Lines != nil {
				c.Height = float64(len(c.Lines))*lineHeight + padding
			}
			left = min(left, c.X-c.Width/2)
			right = max(right, c.X+c.Width/2)
		}
		top += height + gap
	}
	for _, c := range slices.Concat(layers...) {
		c.X -= left
	}
	return right - left, top - gap
}

// spread gives each cell its anchor. Those that would then overlap move as one block, by as little as they can.
func spread(layer []*Cell) {
	type block struct {
		cells       []*Cell
		left, width float64 // with half a gap on each side
	}
	var blocks []block
	slices.SortStableFunc(layer, func(a, b *Cell) int { return cmp.Compare(a.anchor(), b.anchor()) })
	for i, c := range layer {
		b := block{layer[i : i+1], c.anchor() - (c.Width+gap)/2, c.Width + gap}
		for len(blocks) > 0 {
			a := blocks[len(blocks)-1]
			overlap := a.left + a.width - b.left
			count := len(a.cells) + len(b.cells)
			if overlap <= 0 {
				break
			}
			b = block{layer[i+1-count : i+1], a.left - overlap*float64(len(b.cells))/float64(count), a.width + b.width}
			blocks = blocks[:len(blocks)-1]
		}
		blocks = append(blocks, b)
	}
	for _, b := range blocks {
		for _, c := range b.cells {
			c.X = b.left + (c.Width+gap)/2
			b.left = b.left + c.Width + gap
		}
	}
}

func (c *Cell) anchor() (x float64) {
	for _, other := range c.above {
		x += other.X / float64(len(c.above))
	}
	return x
}

func pathOf(route []*Cell) string {
	route = slices.DeleteFunc(route, func(c *Cell) bool { return c.Height == 0 }) // in a layer with nothing to pass
	var path strings.Builder
	x := route[0].X
	y := route[0].Y + route[0].Height
	fmt.Fprintf(&path, "M%.0f %.0f", x, y)
	for i, c := range route[1:] {
		next := c.X
		if i == len(route)-2 { // meet a box at its nearest point, so that arrows do not pile up
			next = min(max(x, c.X-c.Width/3), c.X+c.Width/3)
		}
		fmt.Fprintf(&path, "C%.0f %.0f %.0f %.0f %.0f %.0f", x, (y+c.Y)/2, next, (y+c.Y)/2, next, c.Y)
		x = c.X
		y = c.Y + c.Height
		if i < len(route)-2 {
			fmt.Fprintf(&path, "V%.0f", y)
		}
	}
	return path.String()
}
