package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// Each of the four grid steps pairs a source of corners, the record or the config, with a use: cropping or drawing.
type (
	cropGrid struct {
		sentCorners
		cropping
	}
	cropFixedGrid struct {
		fixedCorners
		cropping
	}
	drawGrid struct {
		sentCorners
		drawing
	}
	drawFixedGrid struct {
		fixedCorners
		drawing
	}
)

var (
	defaultCropping = cropping{OutputName: "crops"}
	defaultDrawing  = drawing{BorderColor: "lime", BorderThickness: 1}
)

func newCropGrid() dag.Config      { return &cropGrid{cropping: defaultCropping} }
func newCropFixedGrid() dag.Config { return &cropFixedGrid{cropping: defaultCropping} }
func newDrawGrid() dag.Config      { return &drawGrid{drawing: defaultDrawing} }
func newDrawFixedGrid() dag.Config { return &drawFixedGrid{drawing: defaultDrawing} }

func (c *cropGrid) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return c.check(c.corners)
}

func (c *drawGrid) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return c.check(c.corners)
}

func (c *cropFixedGrid) Check(context.Context, *dag.Site) (dag.Signature, error) {
	signature, err := c.check(c.corners)
	return signature, errors.Join(c.checkPoints(), err)
}

func (c *drawFixedGrid) Check(context.Context, *dag.Site) (dag.Signature, error) {
	signature, err := c.check(c.corners)
	return signature, errors.Join(c.checkPoints(), err)
}

// cornerFinder returns the corners for a record.
type cornerFinder func(in record.Record) ([4]boxes.Point, error)

// sentCorners finds the corners in each record.
type sentCorners struct {
	PointsName string `key:"pointsName" doc:"The list of four corners. Left out, the only list of points."`
}

func (c *sentCorners) corners(in record.Record) (corners [4]boxes.Point, _ error) {
	points, key, err := record.GetList[record.Point](in, c.PointsName)
	if err != nil {
		return corners, err
	}
	corners, err = cornersOf(points)
	if err != nil {
		return corners, invalidf("key %q: %w", key, err)
	}
	return corners, nil
}

// fixedCorners has the corners in the config.
type fixedCorners struct {
	Points []struct {
		Coords      []float64 `key:"coords,required" doc:"x and y."`
		Label       string    `key:"label" doc:"Not used."`
		Probability float64   `key:"probability" doc:"Not used."`
	} `key:"points,required" doc:"The four corners."`

	fixed [4]boxes.Point
}

func (c *fixedCorners) checkPoints() (err error) {
	var points []record.Point
	for _, point := range c.Points {
		points = append(points, record.Point{Coords: point.Coords})
	}
	c.fixed, err = cornersOf(points)
	if err != nil {
		return dag.KeyErrorf("points", "%w", err)
	}
	return nil
}

func (c *fixedCorners) corners(record.Record) ([4]boxes.Point, error) { return c.fixed, nil }

// maxCoordinate is far outside any image, and leaves room to compute with.
const maxCoordinate = 1e6

func cornersOf(points []record.Point) (corners [4]boxes.Point, _ error) {
	if len(points) != len(corners) {
		return corners, fmt.Errorf("expected 4 points (top left, top right, bottom left, bottom right), but got %d", len(points))
	}
	inRange := func(coordinate float64) bool { return -maxCoordinate <= coordinate && coordinate <= maxCoordinate }
	for i, point := range points {
		if len(point.Coords) < 2 || !inRange(point.Coords[0]) || !inRange(point.Coords[1]) {
			return corners, fmt.Errorf("point %d needs an x and a y from -%d to %[2]d", i, int(maxCoordinate))
		}
		corners[i] = boxes.Point{X: point.Coords[0], Y: point.Coords[1]}
	}
	return corners, nil
}

// gridKeys has the keys of all grid steps.
type gridKeys struct {
	ImageName string `key:"imageName" doc:"The image. Left out, the only one."`
	Columns   int    `key:"gridX,required" min:"1" max:"4096" doc:"The number of columns."`
	Rows      int    `key:"gridY,required" min:"1" max:"4096" doc:"The number of rows."`
	InPixels  bool   `key:"coordsArePixels" doc:"The corners are in pixels, not in fractions of the image."`
}

// read returns a record's image, the image's key, and the grid in the image's pixels.
func (c *gridKeys) read(ctx context.Context, in record.Record, find cornerFinder) (pixels.Image, string, boxes.Grid, error) {
	corners, err := find(in)
	if err != nil {
		return pixels.Image{}, "", boxes.Grid{}, err
	}
	m, key, err := imageAt(ctx, in, c.ImageName)
	if err != nil {
		return pixels.Image{}, "", boxes.Grid{}, err
	}

	grid := boxes.Grid{Columns: c.Columns, Rows: c.Rows, Corners: corners}
	if !c.InPixels {
		grid = grid.Pixels(m.Width, m.Height)
	}
	return m, key, grid, nil
}

// cropping cuts out a grid's cells.
type cropping struct {
	gridKeys
	BoxName     string  `key:"boundingBoxName" doc:"A key for the cells' boxes, if they are wanted."`
	Coordinates bool    `key:"outputCoordinates" doc:"Not used."`
	KeepOthers  bool    `key:"keepOtherFields" doc:"Keeps the record's keys."`
	Aspect      float64 `key:"aspectRatio" min:"0.001" max:"1000" doc:"The width / height to which each cell's short side grows."`
	OutputName  string  `key:"outputName" doc:"The key of the list of images."`
}

func (c *cropping) check(find cornerFinder) (dag.Signature, error) {
	if cells := c.Columns * c.Rows; cells > dag.MaxPieces {
		return dag.Signature{}, dag.KeyErrorf("gridX", "the grid has %d cells, and the limit is %d", cells, dag.MaxPieces)
	}
	return perRecord(func(ctx context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
		m, key, grid, err := c.read(ctx, in, find)
		if err != nil {
			return in, err
		}

		var parts []image.Rectangle
		var cells []record.Box
		for _, cell := range grid.Cells(c.Aspect, m.Width, m.Height) {
			parts = append(parts, cell.Truncate())
			cells = append(cells, boxOf(cell.Fractions(m.Width, m.Height)))
		}
		images, err := cropAll(ctx, m, parts, image.Point{})
		if err != nil {
			return in, inKey(key, fmt.Errorf("in the grid, %w", err))
		}

		if !c.KeepOthers {
			in = record.Record{}
		}
		in = in.With(c.OutputName, record.ListOf(images...))
		if c.BoxName != "" {
			in = in.With(c.BoxName, record.ListOf(cells...))
		}
		return in, nil
	}).signature(), nil
}

// drawing draws a grid's lines.
type drawing struct {
	gridKeys
	BorderColor     string `key:"borderColor" doc:"The colour of the four edges."`
	GridColor       string `key:"gridColor" doc:"That of the inner lines. Left out, borderColor."`
	BorderThickness int    `key:"borderThickness" max:"1000" doc:"In pixels."`
	GridThickness   *int   `key:"gridThickness" max:"1000" doc:"Left out, borderThickness."`
}

func (c *drawing) check(find cornerFinder) (dag.Signature, error) {
	outer, outerErr := boxes.ColorOf("borderColor", c.BorderColor)
	inner := outer
	var innerErr error
	if c.GridColor != "" {
		inner, innerErr = boxes.ColorOf("gridColor", c.GridColor)
	}
	border := penOf(outer, c.BorderThickness)
	lines := penOf(inner, *cmp.Or(c.GridThickness, &c.BorderThickness))

	return perRecord(func(ctx context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
		m, key, grid, err := c.read(ctx, in, find)
		if err != nil {
			return in, err
		}
		canvas, err := canvasOf(ctx, in.Value(key), m, m.Bounds().Max)
		if err != nil {
			return in, inKey(key, err)
		}
		canvas.Grid(grid, border, lines)
		return in.With(key, imageOf(canvas.Image)), nil
	}).signature(), errors.Join(outerErr, innerErr)
}
