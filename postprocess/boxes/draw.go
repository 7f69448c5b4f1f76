package boxes

import (
	"cmp"
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// DrawKind is the step kind draw_boxes.
var DrawKind = dag.Kind{
	Name: "draw_boxes",
	Doc: "Outlines `boxes` (left, top, right and bottom in pixels) on `image`, with their `labels` and `scores` where those " +
		"are there, and gives `image` in RGB. Where there is an `image_size`, the image must have it.",
	New: func() dag.Config { return &draw{Caption: "both"} },
}

// DrawCellsKind is the step kind draw_cells.
var DrawCellsKind = dag.Kind{
	Name: "draw_cells",
	Doc:  "Draws a grid on `image`, and gives `image` in RGB. " + gridDoc,
	New:  func() dag.Config { return &drawCells{grid: defaultGrid, Color: "lime"} },
}

// drawSignature returns the signature of a step that draws on a copy of its image.
func drawSignature(paint func(context.Context, boxes.Canvas, []tensor.Tensor) error, inputs ...dag.Port) dag.Signature {
	outputs := func(given dag.Port) []dag.Port {
		shape := imageShape(given)
		return []dag.Port{{Name: imagePort.Name, Type: tensor.TypeOf(tensor.Uint8, shape[0], shape[1], 3)}}
	}
	return dag.Signature{
		Inputs:  append([]dag.Port{imagePort}, inputs...),
		Outputs: outputs(imagePort),
		Bind:    func(given []dag.Port) ([]dag.Port, error) { return outputs(given[0]), nil },
		Open: imageStep(func(ctx context.Context, img pixels.Image, in []tensor.Tensor, out *dag.Row) error {
			if err := memory.Charge(ctx, img.Width*img.Height*3); err != nil {
				return err
			}
			canvas := boxes.NewCanvas(img)
			out.Values[0] = canvas.Tensor()
			return paint(ctx, canvas, in)
		}).open,
	}
}

type stroke struct {
	Thickness int `key:"thickness" min:"1" max:"64" doc:"The thickness of lines, as OpenCV counts it. Left out, it grows with the image."`
}

func (s stroke) pen(canvas boxes.Canvas, color boxes.Color) boxes.Pen {
	return boxes.Pen{Color: color, Thickness: cmp.Or(s.Thickness, min(1+(canvas.Width+canvas.Height)/700, 24))}
}

type draw struct {
	Color   string          `key:"color" doc:"The colour of boxes: a name, \"#RRGGBB\" or \"rgb(R,G,B)\". Left out, each class has its own, or all are lime if the step has no input classes."`
	Colors  dag.Map[string] `key:"colors" doc:"The colours of some labels."`
	Caption string          `key:"caption" enum:"both,label,score,none" doc:"What is written at each box."`
	stroke

	palette []boxes.Color // indexed by class, modulo its length
	byLabel map[string]boxes.Color
}

func (d *draw) Check(context.Context, *dag.Site) (dag.Signature, error) {
	d.palette = boxes.Palette([]boxes.Color{boxes.Lime}, 256)
	d.byLabel = map[string]boxes.Color{}
	var errs []error
	if d.Color != "" {
		color, err := boxes.ColorOf("color", d.Color)
		d.palette = []boxes.Color{color}
		errs = append(errs, err)
	}
	for _, entry := range d.Colors {
		color, err := boxes.ColorOf("colors", entry.Value)
		d.byLabel[entry.Key] = color
		errs = append(errs, err)
	}
	signature := drawSignature(d.paint,
		boxesPort,
		optional(listPort("labels", tensor.String)),
		optional(listPort("scores", tensor.AnyNumber)),
		optional(listPort("classes", tensor.AnyInteger)),
		imageSizePort,
	)
	return signature, errors.Join(errs...)
}

// perBox returns the values of an optional input that has one for each box. An absent input gives count zeros.
func perBox[T any](name string, t tensor.Tensor, count int, values func(tensor.Tensor) []T) ([]T, error) {
	switch {
	case t.Absent():
		return make([]T, count), nil
	case t.Len() != count:
		return nil, invalidf("there are %d boxes and %d %s", count, t.Len(), name)
	default:
		return values(t), nil
	}
}

func (d *draw) paint(ctx context.Context, canvas boxes.Canvas, in []tensor.Tensor) error {
	list, err := readBoxes(in[0])
	labels, labelsErr := perBox("labels", in[1], len(list), tensor.Values[string])
	scores, scoresErr := perBox("scores", in[2], len(list), tensor.Tensor.Float64s)
	classes, classesErr := perBox("classes", in[3], len(list), tensor.Tensor.Int64s)
	if err := cmp.Or(checkSize(canvas.Image, in[4]), err, labelsErr, scoresErr, classesErr); err != nil {
		return err
	}
	for i := len(list) - 1; i >= 0 && ctx.Err() == nil; i-- { // so that the best are on top
		color, ok := d.byLabel[labels[i]]
		if !ok {
			color = d.palette[uint64(classes[i])%uint64(len(d.palette))]
		}
		label := labels[i]
		score := &scores[i]
		if d.Caption == "score" || d.Caption == "none" {
			label = ""
		}
		if d.Caption == "label" || d.Caption == "none" || in[2].Absent() {
			score = nil
		}
		r := list[i].Round()
		pen := d.pen(canvas, color)
		canvas.Outline(r, pen)
		canvas.Caption(r, boxes.Describe(label, score), pen)
	}
	return ctx.Err()
}

type drawCells struct {
	grid
	Color      string `key:"color" doc:"The colour of the edges: a name, \"#RRGGBB\" or \"rgb(R,G,B)\"."`
	InnerColor string `key:"inner_color" doc:"That of the inner lines, if it is another."`
	stroke
}

func (d *drawCells) Check(context.Context, *dag.Site) (dag.Signature, error) {
	border, err := boxes.ColorOf("color", d.Color)
	inner := border
	var innerErr error
	if d.InnerColor != "" {
		inner, innerErr = boxes.ColorOf("inner_color", d.InnerColor)
	}
	paint := func(_ context.Context, canvas boxes.Canvas, in []tensor.Tensor) error {
		layout, err := d.inImage(canvas.Image, in[0])
		if err != nil {
			return err
		}
		canvas.Grid(layout, d.pen(canvas, border), d.pen(canvas, inner))
		return nil
	}
	return drawSignature(paint, cornersPort), errors.Join(d.check(), err, innerErr)
}
