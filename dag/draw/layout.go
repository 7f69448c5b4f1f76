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
const (
	portRole  = "port"
	stepRole  = "step"
	labelRole = "label"
)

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

	// above are the cells whose arrows lead here.
	above []*Cell
}

// Layout places a plan's inputs, steps and outputs in layers from top to bottom.
func Layout(plan Subject) Figure {
	layers, routes := newDiagram(plan).layers()
	var figure Figure
	figure.Width, figure.Height = place(layers)
	figure.Cells = slices.DeleteFunc(slices.Concat(layers...), func(c *Cell) bool { return c.Role == "" })
	for _, route := range routes {
		figure.Paths = append(figure.Paths, pathOf(route))
	}
	return figure
}

// layers returns the cells of each layer, and the cells along each arrow. Boxes go on the even layers. An arrow has its
// label on the layer below its source, and a point on each further layer that it crosses, so it passes through no box.
func (d diagram) layers() (layers, routes [][]*Cell) {
	depths := d.depths()
	layers = make([][]*Cell, slices.Max(depths)+1)
	boxCells := make([]*Cell, len(d.boxes))
	for i, b := range d.boxes {
		boxCells[i] = &Cell{Lines: b.lines, Role: portRole, Step: b.step}
		if b.step != "" {
			boxCells[i].Role = stepRole
		}
		layers[depths[i]] = append(layers[depths[i]], boxCells[i])
	}

	for _, a := range d.arrows {
		source := boxCells[a.from]
		target := boxCells[a.to]
		repeatsBox := slices.Equal(a.lines, source.Lines) || slices.Equal(a.lines, target.Lines)
		route := []*Cell{source}
		for depth := depths[a.from] + 1; depth < depths[a.to]; depth++ {
			cell := &Cell{above: []*Cell{route[len(route)-1]}}
			if len(route) == 1 && !repeatsBox {
				cell.Lines = a.lines
				cell.Role = labelRole
			}
			layers[depth] = append(layers[depth], cell)
			route = append(route, cell)
		}
		target.above = append(target.above, route[len(route)-1])
		routes = append(routes, append(route, target))
	}
	return layers, routes
}

// depths returns the layer of each box, which is two below the lowest box that it reads.
func (d diagram) depths() []int {
	depths := make([]int, len(d.boxes))
	byTarget := slices.SortedStableFunc(slices.Values(d.arrows), func(a, b *arrow) int { return a.to - b.to })
	for _, a := range byTarget {
		depths[a.to] = max(depths[a.to], depths[a.from]+2)
	}

	// A step that reads nothing moves down to its first reader. From the top, its arrow would have to go around all
	// that lies between.
	firstReader := map[int]int{}
	for _, a := range d.arrows {
		readsNothing := depths[a.from] == 0 && d.boxes[a.from].step != ""
		if !readsNothing {
			continue
		}
		if depth, known := firstReader[a.from]; !known || depths[a.to] < depth {
			firstReader[a.from] = depths[a.to]
		}
	}
	for source, depth := range firstReader {
		depths[source] = depth - 2
	}
	return depths
}

// place sizes the cells, and puts each as near as it fits below those that it hangs from. It returns the figure's size.
func place(layers [][]*Cell) (width, height float64) {
	var top, left, right float64
	for _, layer := range layers {
		layerHeight := setSizes(layer)
		spread(layer)
		for _, c := range layer {
			c.Y = top
			left = min(left, c.X-c.Width/2)
			right = max(right, c.X+c.Width/2)
		}
		top += layerHeight + gap
	}
	for _, c := range slices.Concat(layers...) {
		c.X -= left
	}
	return right - left, top - gap
}

// setSizes fits each cell of a layer to its text, and returns the layer's height. A point gets that whole height.
func setSizes(layer []*Cell) (layerHeight float64) {
	for _, c := range layer {
		for _, line := range c.Lines {
			c.Width = max(c.Width, float64(uniseg.StringWidth(line))*charWidth+2*padding)
		}
		if c.Lines != nil {
			c.Height = float64(len(c.Lines))*lineHeight + padding
			layerHeight = max(layerHeight, c.Height)
		}
	}
	for _, c := range layer {
		if c.Lines == nil {
			c.Height = layerHeight
		}
	}
	return layerHeight
}

// block is a run of cells that lie side by side, and move as one.
type block struct {
	cells       []*Cell
	left, width float64 // with half a gap on each side
}

// spread sets the X of each cell in a layer to its anchor. Cells that would then overlap join in a block, which moves by
// as little as it can.
func spread(layer []*Cell) {
	slices.SortStableFunc(layer, func(a, b *Cell) int { return cmp.Compare(a.anchor(), b.anchor()) })
	var blocks []block
	for i, c := range layer {
		next := block{cells: layer[i : i+1], left: c.anchor() - (c.Width+gap)/2, width: c.Width + gap}
		for len(blocks) > 0 {
			previous := blocks[len(blocks)-1]
			overlap := previous.left + previous.width - next.left
			if overlap <= 0 {
				break
			}
			count := len(previous.cells) + len(next.cells)
			next = block{
				cells: layer[i+1-count : i+1],
				left:  previous.left - overlap*float64(len(next.cells))/float64(count),
				width: previous.width + next.width,
			}
			blocks = blocks[:len(blocks)-1]
		}
		blocks = append(blocks, next)
	}

	for _, b := range blocks {
		left := b.left
		for _, c := range b.cells {
			c.X = left + (c.Width+gap)/2
			left += c.Width + gap
		}
	}
}

// anchor returns where a cell would best lie: at the mean X of the cells above it.
func (c *Cell) anchor() (x float64) {
	for _, other := range c.above {
		x += other.X / float64(len(c.above))
	}
	return x
}

// pathOf returns an arrow's SVG path, which curves between the layers and runs straight down through each point.
func pathOf(route []*Cell) string {
	route = slices.DeleteFunc(route, func(c *Cell) bool { return c.Height == 0 }) // in a layer with nothing to pass
	var path strings.Builder
	x := route[0].X
	y := route[0].Y + route[0].Height
	fmt.Fprintf(&path, "M%.0f %.0f", x, y)
	for i, c := range route[1:] {
		isTarget := i == len(route)-2
		nextX := c.X
		if isTarget { // meet the box at its nearest point, so that arrows do not pile up
			nextX = min(max(x, c.X-c.Width/3), c.X+c.Width/3)
		}
		middleY := (y + c.Y) / 2
		fmt.Fprintf(&path, "C%.0f %.0f %.0f %.0f %.0f %.0f", x, middleY, nextX, middleY, nextX, c.Y)

		x = c.X
		y = c.Y + c.Height
		if !isTarget {
			fmt.Fprintf(&path, "V%.0f", y)
		}
	}
	return path.String()
}
