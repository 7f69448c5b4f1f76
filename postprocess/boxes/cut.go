package boxes

import (
	"context"
	"image"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

const piecesDoc = "Each piece has `image`, `box` (where it was cut, in pixels) and `index`, and its own `size` and whole `region` for a " +
	"detector that reads it. Later steps run once for each, until a `gather`."

// CutKind is the step kind cut_boxes.
var CutKind = dag.Kind{
	Name: "cut_boxes",
	Doc: "Fans `image` out into a piece for each of `boxes` (left, top, right and bottom in pixels), which may be none. " +
		piecesDoc + " Where there is an `image_size`, the image must have it.",
	New: func() dag.Config { return &boxCutter{Scale: 1} },
}

// CutCellsKind is the step kind cut_cells.
var CutCellsKind = dag.Kind{
	Name: "cut_cells",
	Doc:  "Fans `image` out into a piece for each cell of a grid, row by row. " + gridDoc + " " + piecesDoc,
	New:  func() dag.Config { return &gridCutter{grid: defaultGrid} },
}

type aspect struct {
	AspectRatio float64 `key:"aspect_ratio" min:"0.01" max:"100" doc:"Grows the short side of each piece about its centre, until width / height is this."`
}

type boxCutter struct {
	aspect
	Scale float64 `key:"scale" min:"0.01" max:"100" doc:"Multiplies both sides of each box about its centre, to take in what is around it."`
}

func (c *boxCutter) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return cutSignature(c.rects, boxesPort, imageSizePort), nil
}

// rects returns the rectangle to cut for each box. The inputs are the boxes and the image's expected size.
func (c *boxCutter) rects(img pixels.Image, in []tensor.Tensor) ([]image.Rectangle, error) {
	if err := checkSize(img, in[1]); err != nil {
		return nil, err
	}
	list, err := readBoxes(in[0])
	if err != nil {
		return nil, err
	}
	bounds := boxes.FromRect(img.Bounds())
	rects := make([]image.Rectangle, len(list))
	for i, b := range list {
		if b.X1 > bounds.X2 || b.Y1 > bounds.Y2 || b.X2 < 0 || b.Y2 < 0 {
			return nil, invalidf("box %d lies outside the %dx%d image", i, img.Width, img.Height)
		}
		// A sliver gets one pixel, so that the pieces stay in step with the boxes.
		r := b.WithAspect(c.AspectRatio).Scaled(c.Scale).Clip(bounds).Round()
		x := min(r.Min.X, img.Width-1)
		y := min(r.Min.Y, img.Height-1)
		rects[i] = image.Rect(x, y, max(r.Max.X, x+1), max(r.Max.Y, y+1))
	}
	return rects, nil
}

type gridCutter struct {
	grid
	aspect
}

func (c *gridCutter) Check(context.Context, *dag.Site) (dag.Signature, error) {
	if cells := c.Columns * c.Rows; cells > dag.MaxPieces {
		return dag.Signature{}, dag.KeyErrorf("rows", "there are %d cells, and the limit is %d pieces", cells, dag.MaxPieces)
	}
	return cutSignature(c.rects, cornersPort), c.check()
}

// rects returns the rectangle of each cell. The only input is the grid's corners.
func (c *gridCutter) rects(img pixels.Image, in []tensor.Tensor) (rects []image.Rectangle, _ error) {
	layout, err := c.inImage(img, in[0])
	if err != nil {
		return nil, err
	}
	for i, cell := range layout.Cells(c.AspectRatio, img.Width, img.Height) {
		rects = append(rects, cell.Truncate().Intersect(img.Bounds()))
		if rects[i].Empty() {
			return nil, invalidf("cell %d has no pixel of the %dx%d image, with the corners in %s",
				i, img.Width, img.Height, c.Units)
		}
	}
	return rects, nil
}

// cutSignature returns the signature of a step that fans an image out into rectangles.
// The rectangles must lie within the image, and not be empty.
func cutSignature(rects func(pixels.Image, []tensor.Tensor) ([]image.Rectangle, error), inputs ...dag.Port) dag.Signature {
	outputs := func(channels int) []dag.Port {
		return []dag.Port{
			{Name: imagePort.Name, Type: tensor.TypeOf(tensor.Uint8, tensor.Variable, tensor.Variable, channels)},
			{Name: "box", Type: tensor.TypeOf(tensor.FP32, 4)},
			{Name: "index", Type: tensor.TypeOf(tensor.Int64)},
			{Name: sizePort.Name, Type: tensor.TypeOf(tensor.Int64, 2)},
			boxes.RegionOutput,
		}
	}
	return dag.Signature{
		Inputs:  append([]dag.Port{imagePort}, inputs...),
		Outputs: outputs(tensor.Variable),
		Flow:    dag.FanOut,
		Bind:    func(given []dag.Port) ([]dag.Port, error) { return outputs(imageShape(given[0])[2]), nil },
		Open: imageStep(func(ctx context.Context, img pixels.Image, in []tensor.Tensor, out *dag.Row) error {
			list, err := rects(img, in)
			if err != nil {
				return err
			}
			return cutPieces(ctx, img, list, out)
		}).open,
	}
}

// cutPieces copies each rectangle into a piece. The pieces share one block of memory.
func cutPieces(ctx context.Context, img pixels.Image, rects []image.Rectangle, out *dag.Row) error {
	size := 0
	for _, r := range rects {
		size += r.Dx() * r.Dy() * img.Channels
	}
	if err := memory.Charge(ctx, size); err != nil {
		return err
	}
	block := make([]byte, 0, size)
	wholeRegion := boxes.Unit.Tensor()
	for i, r := range rects {
		if err := ctx.Err(); err != nil {
			return err
		}
		start := len(block)
		for y := r.Min.Y; y < r.Max.Y; y++ {
			block = append(block, img.Row(y)[r.Min.X*img.Channels:r.Max.X*img.Channels]...)
		}
		out.Pieces = append(out.Pieces, []tensor.Tensor{
			tensor.New(block[start:], r.Dy(), r.Dx(), img.Channels),
			boxes.FromRect(r).Tensor(),
			tensor.Scalar(int64(i)),
			tensor.Vector([]int64{int64(r.Dy()), int64(r.Dx())}),
			wholeRegion,
		})
	}
	return nil
}
