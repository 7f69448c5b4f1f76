package boxes_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/postprocess/boxes"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/preprocess/images"
	"github.com/tutti-gateway/tutti/tensor"
)

var kinds = []dag.Kind{
	boxes.SSDKind, boxes.YOLOKind, boxes.CutKind, boxes.CutCellsKind, boxes.DrawKind, boxes.DrawCellsKind, boxes.DrawMaskKind,
	pieces.GatherKind, images.DecodeKind, images.EncodeKind, images.CropKind, images.LetterboxKind, images.ResizeKind,
	images.NormalizeKind, dag.EnsembleKind,
}

// config takes inputs as NAME TYPE, with a question mark after the type of an optional one.
func config(inputs, steps, outputs string) string {
	var ports []string
	for input := range strings.SplitSeq(inputs, "; ") {
		name, typ, _ := strings.Cut(input, " ")
		typ, optional := strings.CutSuffix(typ, "?")
		ports = append(ports, fmt.Sprintf("%s: {type: %q, optional: %t}", name, typ, optional))
	}
	return fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {%s}, steps: [%s], outputs: {%s}}}}`, strings.Join(ports, ", "), steps,
		outputs)
}

const (
	found    = "b: s.boxes, s: s.scores, c: s.classes, l: s.labels"
	nothing  = `{"b": [], "s": [], "c": [], "l": []}`
	anyImage = "image uint8[-1,-1,-1]"
)

func TestSSD(t *testing.T) {
	row := func(boxes, scores, classes, rest string) string {
		return fmt.Sprintf(`{"detection_boxes": [%s], "detection_scores": [%s], "detection_classes": [%s], "size": [100, 200]%s}`, boxes,
			scores, classes, rest)
	}
	const inputs, box = "detection_boxes fp32[-1,4]; detection_scores fp32[-1]; detection_classes fp32[-1]; size " +
		"int32[2]; region fp32[4]?", "[0.25,0.5,0.75,1]"
	dagtest.Run(t, dagtest.Case{Config: config(inputs, "{name: s, kind: ssd_boxes, threshold: 0.7, labels: [cat, dog]}", found),
		Rows: []dagtest.Example{
			{In: row(box+","+box+",[-1,0,0.5,9]", "0.7, 0.69, 0.9", "1,1,2", ""),
				Out: `{"b": [[0,0,200,50],[100,25,200,75]], "s": [0.9,0.7], "c": [2,1], "l": ["dog","cat"]}`},
			{In: row(box, "1", "1", `, "region": [0.25,0,0.75,1]`), Out: `{"b": [[100,25,150,75]], "s": [1], "c": [1], "l": ["cat"]}`},
			{In: row(`["NaN",0,1,1],[0,0,1,"Infinity"],[1,1,0,0],`+box, `1,1,1,"NaN"`, "1,1,1,1", ""), Out: nothing},
			{In: row("", "", "", ""), Out: nothing},
			{In: row(box, "1", "0", ""), Err: "the class 0, and the labels are for 1 to 2"},
			{In: row(box, "1", "1.5", ""), Err: "1.5, which is no index"},
			{In: row(box, "1", "", ""), Err: "1 boxes, 1 scores and 0 classes"},
			{In: row(box, "1", "1", `, "region": [0,0,0,1]`), Err: "the region is [0 0 0 1]"},
		}}, boxes.SSDKind)
}

func TestYOLO(t *testing.T) {
	// The second box is on the first, and so is the third, which has another class. The last scores too little.
	outputs := map[string]string{
		"v5": `[[10,10,8,4,1,0.9,0],[11,10,8,4,0.5,1,0],[10,10,8,4,0.8,0.1,0.5],[2,2,2,2,0.4,0.6,0]]`,
		"v8": `[[10,11,10,2],[10,10,10,2],[8,8,8,2],[4,4,4,2],[0.9,0.5,0.08,0.24],[0,"NaN",0.4,0]]`,
	}
	const first = `{"b": [[60,40,140,60]], "s": [0.9], "c": [0], "l": ["0"]}`
	for layout, output := range outputs {
		for keys, want := range map[string]string{
			"labels: [a, b]":           `{"b": [[60,40,140,60],[60,40,140,60]], "s": [0.9,0.4], "c": [0,1], "l": ["a","b"]}`,
			"across_classes: true":     first,
			"max_boxes: 1":             first,
			"iou: 0.8, threshold: 0.5": `{"b": [[60,40,140,60],[70,40,150,60]], "s": [0.9,0.5], "c": [0,0], "l": ["0","0"]}`,
		} {
			step := fmt.Sprintf("{name: s, kind: yolo_boxes, layout: %s, width: 20, height: 20, %s}", layout, keys)
			t.Run(step, func(t *testing.T) {
				dagtest.Run(t, dagtest.Case{Config: config("output0 fp32[-1,-1]; size int64[2]", step, found), Rows: []dagtest.Example{
					{In: `{"size": [100, 200], "output0": ` + output + `}`, Out: want},
					{In: `{"size": [100, 200], "output0": []}`, Out: nothing},
					{In: `{"size": [100, 200], "output0": [[1, 2]]}`, Err: "has the shape [1 2], and " + layout + " is"},
					{In: `{"size": [100, 200], "output0": ` + strings.Replace(output, "0.9", "9", 1) + `}`,
						Err: "the score 9, which is above 1"},
					{In: `{"size": [0, 200], "output0": ` + output + `}`, Err: "the size is [0 200]"},
				}}, boxes.YOLOKind)
			})
		}
	}
}

func run(t *testing.T, plan *dag.Plan, values ...tensor.Tensor) ([]tensor.Tensor, error) {
	t.Helper()
	rows, err := plan.Run(dagtest.Context(t), &dag.Request{Rows: []dag.Row{{Values: values}}})
	if err != nil {
		return nil, err
	}
	return rows[0].Values, nil
}

// counter is a model that counts its calls.
type counter struct{ calls *atomic.Int64 }

func (c *counter) Check(context.Context, *dag.Site) (dag.Signature, error) {
	ports := []dag.Port{{Name: "image", Type: pixels.Type()}}
	return dag.Signature{Inputs: ports, Outputs: ports, Open: func(context.Context) (dag.Step, error) { return c, nil }}, nil
}

func (c *counter) Run(_ context.Context, req *dag.Request) ([]dag.Row, error) {
	c.calls.Add(1)
	rows := dag.NewRows(len(req.Rows), 1)
	for i, row := range req.Rows {
		copy(rows[i].Values, row.Values)
	}
	return rows, nil
}

func TestADetectorBetweenALetterboxAndAModel(t *testing.T) {
	var calls atomic.Int64
	open := func(wires string) *dag.Plan {
		return dagtest.Open(t, config(anyImage+"; size int64[2]; output0 fp32[-1,6]",
			`{name: frame, kind: letterbox, width: 20, height: 20},
			{name: s, kind: yolo_boxes, layout: v5, width: 20, height: 20, inputs: {region: frame.region}},
			{name: cut, kind: cut_boxes, inputs: {`+wires+`}},
			{name: next, kind: counter}, {name: all, kind: gather, inputs: {crops: next.image}}`,
			"boxes: s.boxes, crops: all.crops, raw: output0"),
			append(kinds, dag.Kind{Name: "counter", New: func() dag.Config { return &counter{&calls} }})...)
	}
	plan := open("image: image")
	photo := pixels.New(80, 40, 3).Tensor()
	size := tensor.Vector([]int64{40, 80})

	out, err := run(t, plan, photo, size, tensor.Zeros(tensor.FP32, 0, 6))
	if got := fmt.Sprint(out, err, calls.Load()); got != "[fp32[0,4] uint8[0,0,0,0] fp32[0,6]] <nil> 0" {
		t.Errorf("where nothing is found: %s", got)
	}
	// The photo is rows 5 to 15 of the frame. The first box reaches into the bar above it, and the second lies there.
	two := tensor.New([]float32{5, 6, 4, 4, 1, 1, 10, 2, 4, 4, 1, 1}, 2, 6)
	out, err = run(t, plan, photo, size, two)
	if err != nil || fmt.Sprint(out[0].Float32s(), out[1], calls.Load()) != "[12 0 28 12] uint8[1,12,16,3] 1" {
		t.Errorf("got %v, %v", out, err)
	}
	_, err = run(t, open(""), photo, size, two)
	dagtest.ExpectError(t, err, "the image is 20x20, but the results are for one of 80x40")
}

// counting is a grey image of 4 by 2.
const counting = `"image": [[[0],[1],[2],[3]],[[4],[5],[6],[7]]]`

func TestCutBoxes(t *testing.T) {
	for keys, want := range map[string]string{
		"scale: 1":                      `{"v": [[[1]],[[3]]], "box": [[1,0,2,1],[3,0,4,1]]}`,
		"aspect_ratio: 0.5, scale: 1.1": `{"v": [[[1]],[[5]],[[3]]], "box": [[1,0,2,2],[3,0,4,1]]}`,
	} {
		steps := "{name: s, kind: cut_boxes, " + keys +
			"}, {name: v, kind: gather, mode: concat, inputs: {v: s.image}}, {name: b, kind: gather, inputs: {box: s.box}}"
		dagtest.Run(t, dagtest.Case{Config: config(anyImage+"; boxes fp64[-1,4]", steps, "v: v.v, box: b.box"), Rows: []dagtest.Example{
			{In: `{` + counting + `, "boxes": [[0.9,0,2,1.2],[3.9,-1,4,0.1]]}`, Out: want},
			{In: `{` + counting + `, "boxes": [[-1e300,-1e300,1e300,1e300]]}`,
				Out: `{"v": [[[0],[1],[2],[3]],[[4],[5],[6],[7]]], "box": [[0,0,4,2]]}`},
			{In: `{` + counting + `, "boxes": []}`, Out: `{"v": [], "box": []}`},
			{In: `{` + counting + `, "boxes": [[5,0,6,1]]}`, Err: "box 0 lies outside the 4x2 image"},
			{In: `{` + counting + `, "boxes": [[0,0,"NaN",1]]}`, Err: "box 0 is [0 0 NaN 1]"},
			{In: `{` + counting + `, "boxes": [[2,0,1,1]]}`, Err: "left, top, right and bottom"},
		}}, boxes.CutKind, pieces.GatherKind)
	}
}

func TestTooManyBoxesAreRefusedBeforeTheyAreCut(t *testing.T) {
	plan := dagtest.Open(t, config(anyImage+"; boxes fp32[-1,4]",
		"{name: s, kind: cut_boxes}, {name: g, kind: gather, inputs: {v: s.box}}", "v: g.v"), kinds...)
	for count, want := range map[int]string{4096: "more memory than one may have", 4097: "4097 boxes, and the limit is 4096"} {
		corners := make([]float32, 4*count)
		for i := range corners {
			corners[i] = float32(i % 4 / 2 * 600)
		}
		_, err := run(t, plan, pixels.New(600, 600, 1).Tensor(), tensor.New(corners, count, 4))
		dagtest.ExpectError(t, err, want)
		if dag.CodeOf(err) != dag.TooLarge {
			t.Error(dag.CodeOf(err))
		}
	}
}

func TestCutGrid(t *testing.T) {
	steps := "{name: s, kind: cut_cells, columns: 2, rows: 2}, {name: g, kind: gather, mode: concat, inputs: {v: s.image}}"
	dagtest.Run(t, dagtest.Case{Config: config(anyImage+"; corners fp32[4,2]?", steps, "v: g.v"), Rows: []dagtest.Example{
		{In: `{` + counting + `}`, Out: `{"v": [[[0],[1]],[[2],[3]],[[4],[5]],[[6],[7]]]}`},
		{In: `{` + counting + `, "corners": [[1,0],[3,0],[1,2],[3,2]]}`, Out: `{"v": [[[1]],[[2]],[[5]],[[6]]]}`},
		{In: `{` + counting + `, "corners": [[1,0],[3,0],[3,2],[1,2]]}`,
			Err: "in the order top left, top right, bottom left, bottom right"},
		{In: `{` + counting + `, "corners": [[0,0],[1,0],[0,1],[1,1]]}`,
			Err: "cell 0 has no pixel of the 4x2 image, with the corners in pixels"},
	}}, boxes.CutCellsKind, pieces.GatherKind)
}

// sketch returns an image as JSON, from rows of letters that stand for colours.
func sketch(rows ...string) string {
	colors := strings.NewReplacer(".", "[0,0,0],", "r", "[255,0,0],", "g", "[0,255,0],", "b", "[0,0,255],", "h", "[127,0,0],")
	return `"image": [[` + strings.ReplaceAll(colors.Replace(strings.Join(rows, "],[")+"]]"), ",]", "]")
}

var black = sketch(".....", ".....", ".....")

func TestDrawBoxes(t *testing.T) {
	const inputs = anyImage + "; boxes fp32[-1,4]; labels string[-1]?"
	dagtest.Run(t, dagtest.Case{Config: config(inputs, "{name: s, kind: draw_boxes, caption: none, colors: {cat: red}}",
		"image: s.image"), Rows: []dagtest.Example{
		{In: `{` + black + `, "boxes": [[0,0,3,3],[2,1,1e30,1e30]], "labels": ["cat", "dog"]}`, Out: `{` +
			sketch("rrr..", "r.rgg", "rrr..") + `}`},
		{In: `{"image": [[[0]]], "boxes": []}`, Out: `{` + sketch(".") + `}`},
		{In: `{` + black + `, "boxes": [[0,0,3,3]], "labels": []}`, Err: "1 boxes and 0 labels"},
	}}, boxes.DrawKind)
}

func TestEachCaptionLooksDifferent(t *testing.T) {
	seen := map[string]string{}
	for _, caption := range []string{"both", "label", "score", "none"} {
		step := "{name: s, kind: draw_boxes, caption: " + caption + "}"
		plan := dagtest.Open(t, config(anyImage+"; boxes fp32[-1,4]; labels string[-1]; scores fp32[-1]", step, "image: s.image"), kinds...)
		out, err := run(t, plan, pixels.New(90, 40, 3).Tensor(), tensor.New([]float32{2, 20, 80, 38}, 1, 4),
			tensor.Vector([]string{"кот"}), tensor.Vector([]float32{0.5}))
		if err != nil {
			t.Fatal(err)
		}
		if other, ok := seen[string(out[0].Raw())]; ok {
			t.Errorf("%s looks like %s", caption, other)
		}
		seen[string(out[0].Raw())] = caption
	}
}

func TestDrawCells(t *testing.T) {
	const step = "{name: s, kind: draw_cells, columns: 2, rows: 1, corners: [[0,0],[4,0],[0,2],[4,2]], color: red, inner_color: '#0000ff'}"
	dagtest.Run(t, dagtest.Case{Config: config(anyImage+"; corners fp32[4,2]?", step, "image: s.image"), Rows: []dagtest.Example{
		{In: `{` + black + `}`, Out: `{` + sketch("rrbrr", "r.b.r", "rrbrr") + `}`},
		{In: `{` + black + `, "corners": [[0,1],[9,1],[0,9],[9,9]]}`, Out: `{` + sketch(".....", "rrrrb", "r...b") + `}`},
		{In: `{` + black + `, "corners": [[0,1],[9,1],[0,9],["NaN",9]]}`, Err: "expected finite ones"},
	}}, boxes.DrawCellsKind)
}

func TestDrawMask(t *testing.T) {
	const step = "{name: s, kind: draw_mask, colors: [blue, red], background_class: 0}"
	wide := sketch("....", "....")
	dagtest.Run(t, dagtest.Case{Config: config(anyImage+"; mask int32[-1,-1]; region fp32[4]?; size int64[2]?", step, "image: s.image"),
		Rows: []dagtest.Example{
			{In: `{` + wide + `, "mask": [[0,1]]}`, Out: `{` + sketch("..hh", "..hh") + `}`},
			{In: `{` + wide + `, "mask": [[1],[0],[1],[0]], "region": [0.25,-0.5,0.75,1.5]}`, Out: `{` + sketch("....", ".hh.") + `}`},
			{In: `{` + wide + `, "mask": [[1]], "region": [0,0,1,2], "size": [9,9]}`, Err: "wire the decoded one"},
			{In: `{` + wide + `, "mask": [[0,1]], "region": [0,0,1,1], "size": [9,9]}`, Out: `{` + sketch("..hh", "..hh") + `}`},
			{In: `{` + wide + `, "mask": [[2000000000]]}`, Err: "classes are from 0 to 65535"},
			{In: `{` + wide + `, "mask": []}`, Err: "it is empty"},
		}}, boxes.DrawMaskKind)
	plan := dagtest.Open(t, config(anyImage+"; mask fp32[2,1,4]", "{name: s, kind: draw_mask, colors: [blue, red], opacity: 1}",
		"image: s.image"), kinds...)
	dagtest.Expect(t, plan, `{`+wide+`, "mask": [[[1,0,"NaN",0]],[[0,1,0,0]]]}`, `{`+sketch("brrb", "brrb")+`}`)
}

func TestConfigsThatAreRefused(t *testing.T) {
	const inputs, yolo = anyImage + "; size int64[2]; output0 fp32[84,8400]; boxes fp32[-1,4]; mask fp32[1,9,9]",
		"yolo_boxes, width: 9, height: 9, "
	for keys, want := range map[string]string{
		yolo + "layout: v5":                                 "more classes than boxes as v5",
		yolo + "layout: v8, labels: [a]":                    "1 labels, and the shape [84 8400] has 80 classes",
		"yolo_boxes, layout: v8, width: 9":                  "both width and height, or neither",
		"yolo_boxes, layout: v8":                            `no step that "output0" is made from gives that name`,
		"cut_cells, columns: 100, rows: 100":                "10000 cells, and the limit is 4096",
		"draw_cells, columns: 1, rows: 1, corners: [[0,0]]": "expected four corners",
		"draw_boxes, colors: {cat: redd}":                   `"redd" is no colour`,
		"draw_mask":                                         "the mask is fp32[1,9,9]",
	} {
		_, err := dagtest.Load(t, config(inputs, "{name: s, kind: "+keys+"}", "size: size"), kinds...)
		dagtest.ExpectError(t, err, want)
	}
}
