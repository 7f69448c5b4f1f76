package steps_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestImageStepsMatchOpenCVAndNumPy(t *testing.T) {
	var cases []struct {
		Name          string
		Step, In, Out json.RawMessage
		Tolerance     float64
	}
	must(t, json.Unmarshal(testenv.Python(t, nil, "testdata/images.py"), &cases))
	if len(cases) == 0 {
		t.Fatal("there are no cases")
	}
	for _, c := range cases {
		var step map[string]any
		must(t, json.Unmarshal(c.Step, &step))
		t.Run(fmt.Sprint(step["@type"], " ", c.Name), func(t *testing.T) {
			same(t, "the result", open(t, string(c.Step)).ask(t, data(t, string(c.In))), data(t, string(c.Out)), c.Tolerance)
		})
	}
}

func black(width, height int) record.Image {
	return record.Image{Pixels: pixels.New(width, height, 3).Tensor()}
}

func TestDrawingLeavesItsInputAlone(t *testing.T) {
	in := data(t, `{'b':{'@x1':0.1,'@y1':0.1,'@x2':0.9,'@y2':0.9},'s':[[[1]]]}`).With("i", black(8, 8))
	for _, step := range []string{
		`{t: DRAW_BOUNDING_BOX}`, `{t: DRAW_SEGMENTATION, segmentArray: s, image: i}`,
		`{t: DRAW_FIXED_GRID, gridX: 2, gridY: 2, ` + wholeImage + `}`,
	} {
		open(t, step).ask(t, in)
		same(t, step+": its input", in.Value("i"), black(8, 8), 0)
	}
}

func TestCaptionsAreDrawnWhenAskedFor(t *testing.T) {
	in := data(t, `{'b':{'@x1':0.1,'@y1':0.5,'@x2':0.9,'@y2':0.9,'label':'cat','probability':0.75}}`).With("i", black(120, 80))
	var widths []int
	for _, fields := range []string{"", "drawLabel: true", "drawLabel: true, drawProbability: true"} {
		m, err := open(t, `{t: DRAW_BOUNDING_BOX, `+fields+`}`).ask(t, in).Value("i").(record.Image).Decode(t.Context())
		must(t, err)
		widths = append(widths, len(slices.DeleteFunc(slices.Clone(m.Row(39)), func(b byte) bool { return b == 0 })))
	}
	if widths[0] != 0 || widths[1] == 0 || widths[2] <= widths[1] {
		t.Errorf("the row above the box has %v bytes set", widths)
	}
}

func TestSSD(t *testing.T) {
	const in = `{'n':1,'detection_boxes':[[[0.25,0.5,0.75,0.625],[0,0,1,1],[0,0.25,0.5,1.25]]],` +
		`'detection_scores':[[0.5,0.25,0.75]],'detection_classes':[[2,0,1]]}`
	open(t, `{t: SSD_TO_BBOX, classLabels: [cat, dog]}`).expect(t, in, `{'bounding_boxes':[
		{'@x1':0.5,'@y1':0.25,'@x2':0.625,'@y2':0.75,'label':'dog','probability':0.5},
		{'@x1':0.25,'@y1':0.0,'@x2':1.25,'@y2':0.5,'label':'cat','probability':0.75}],'n':1,'detection_classes':[[2,0,1]]}`)
	_, err := open(t, `{t: SSD_TO_BBOX, classLabels: [cat], threshold: 0.6}`).try(t.Context(), data(t, in))
	dagtest.ExpectError(t, err, "the class 2, and classLabels names those from 1 to 1")
	open(t, `{t: SSD_TO_BBOX, threshold: 0.6, aspectRatio: 1, scale: 0.5, outputName: b, keepOtherValues: false}`).
		expect(t, in, `{'b':[{'@x1':0.5,'@y1':0.0,'@x2':1.0,'@y2':0.5,'probability':0.75}]}`)
}

// A detector that finds nothing leaves an empty list, which the steps after it must take.
func TestNoDetections(t *testing.T) {
	model := testenv.ONNX(t, `g (float[batch,3,2,2] i) => (float[batch,12] y) { y = Flatten(i) }`)
	p := open(t, `{t: SSD_TO_BBOX}`, `{t: EXTRACT_BOUNDING_BOX}`,
		`{t: IMAGE_TO_NDARRAY, config: {width: 2, height: 2, listHandling: BATCH}}`,
		fmt.Sprintf(`{t: ONNX, modelUri: %q}`, model), `{t: CLASSIFIER_OUTPUT, returnProb: false, returnIndex: false}`)
	in := data(t, `{'detection_boxes':[[[0,0,1,1]]],'detection_scores':[[0.25]]}`).With("i", black(8, 8))
	same(t, "the result", p.ask(t, in), record.Of("y", tensor.Zeros(tensor.FP32, 0, 12)).With("label", record.ListOf[string]()), 0)
}

func TestShowImage(t *testing.T) {
	file, err := pixels.New(3, 2, 3).PNG()
	must(t, err)
	in := record.Of("other", black(1, 1)).With("image", record.Image{File: string(file)})
	p := open(t, `{t: SHOW_IMAGE, displayName: door, width: 64}`, `{t: SHOW_IMAGE, imageName: list, allowMultiple: true}`)
	in = in.With("list", record.ListOf(black(2, 2), black(4, 4)))
	same(t, "the result", p.ask(t, in), in, 0)
	if d := p.label(0).Display(); d.Title != "door" || d.Width != 64 || tensor.Values[string](d.Images[0])[0] != string(file) {
		t.Errorf("the first display is %+v", d)
	}
	if d := p.label(1).Display(); d.Title != "Image" || len(d.Images) != 2 || !d.Images[1].Equal(black(4, 4).Pixels) {
		t.Errorf("the second display is %+v", d)
	}
}

const wholeImage = `points: [{coords: [0, 0]}, {coords: [1, 0]}, {coords: [0, 1]}, {coords: [1, 1]}]`

func TestABadRecordFailsAlone(t *testing.T) {
	corners := func(x float64) record.List {
		return record.ListOf(record.Point{Coords: []float64{x, 0}}, record.Point{Coords: []float64{1, 0}},
			record.Point{Coords: []float64{0, 1}}, record.Point{Coords: []float64{1, 1}})
	}
	box := func(coords ...float64) record.Box { return record.Box{Coords: [4]float64(coords)} }
	good := data(t, `{'s':[[[0]]],'y':[1,2],'detection_boxes':[[[0,0,1,1]]],'detection_scores':[[1]],'detection_classes':[[1]]}`).
		With("i", black(64, 64)).With("b", box(0, 0, 1, 1)).With("p", corners(0))
	value := func(text string) any { return data(t, `{'v':`+text+`}`).Value("v") }
	many := func(count int) record.List {
		return record.ListOf(slices.Repeat([]record.Box{box(0, 0, 1, 1)}, count)...)
	}
	const ssd, mask = `SSD_TO_BBOX, classLabels: [a]`, `DRAW_SEGMENTATION, segmentArray: s, image: i`
	for _, c := range []struct {
		step, key string
		value     any
		says      string
	}{
		{`IMAGE_TO_NDARRAY, keys: [i]`, "i", nil, "no key"},
		{`IMAGE_TO_NDARRAY, keys: [i]`, "i", "text", "STRING"},
		{`IMAGE_TO_NDARRAY`, "i", record.ListOf(black(1, 1)), "listHandling is NONE"},
		{`IMAGE_TO_NDARRAY, keys: [i]`, "i", record.ListOf(black(1, 1)), "listHandling must be"},
		{`IMAGE_TO_NDARRAY, outputNames: [x]`, "j", black(1, 1), "2 images for 1 outputNames"},
		{`IMAGE_TO_NDARRAY`, "i", record.Image{File: "\x89PNG\r\n\x1a\n"}, ""},
		{`IMAGE_TO_NDARRAY`, "i", black(0, 0), ""},
		{`IMAGE_TO_NDARRAY, config: {listHandling: BATCH}`, "i", record.ListOf(black(1, 1), black(2, 2)), "set height and width"},
		{`IMAGE_TO_NDARRAY, config: {width: 8, height: 8, aspectRatioHandling: PAD}`, "i", black(60000, 1), "limit"},
		{`IMAGE_TO_NDARRAY, config: {width: 8, height: 8, aspectRatioHandling: PAD, listHandling: BATCH}`, "i",
			record.ListOf(black(7900, 1), black(7900, 1), black(7900, 1)), "limit of 512 MiB"},
		{`IMAGE_TO_NDARRAY, config: {width: 1000}`, "i", black(1, 60000), "limit of 512 MiB"},
		{`EXTRACT_BOUNDING_BOX`, "b", box(0.5, 0, 1.1, 1), "past the edge"},
		{`EXTRACT_BOUNDING_BOX`, "b", box(0, 0, 1e300, 1), "past the edge"},
		{`EXTRACT_BOUNDING_BOX`, "b", box(0.5, 0, 0.5, 1), "no pixel"},
		{`EXTRACT_BOUNDING_BOX`, "b", box(0, 0, math.NaN(), 1), "not finite"},
		{`EXTRACT_BOUNDING_BOX`, "c", box(0, 0, 1, 1), ""},
		{`EXTRACT_BOUNDING_BOX, resizeW: 256, resizeH: 256`, "b", many(4096), "limit of 512 MiB"},
		{`DRAW_BOUNDING_BOX`, "b", many(4097), "limit is 4096"},
		{`DRAW_BOUNDING_BOX, bboxName: b`, "b", int64(1), "INT64"},
		{`DRAW_BOUNDING_BOX, scale: AT_LEAST, resizeW: 100`, "i", black(1, 60000), "limit"},
		{`CROP_GRID, gridX: 2, gridY: 2`, "p", record.ListOf(record.Point{Coords: []float64{0, 0}}), "expected 4 points"},
		{`CROP_GRID, gridX: 2, gridY: 2`, "p", corners(math.Inf(1)), "point 0"},
		{`DRAW_GRID, gridX: 2, gridY: 2`, "p", corners(math.NaN()), "point 0"},
		{`CROP_FIXED_GRID, gridX: 64, gridY: 64, ` + wholeImage, "i", black(8, 8), "no pixel"},
		{ssd, "detection_boxes", value(`[[0,0,1,1]]`), "[-1,-1,4]"},
		{ssd, "detection_boxes", tensor.Zeros(tensor.FP32, 0, 1, 4), "no rows"},
		{ssd, "detection_scores", value(`[[1,1]]`), "[-1,1]"},
		{ssd, "detection_classes", value(`[[0]]`), "from 1 to 1"},
		{ssd, "detection_classes", nil, "no key"},
		{mask, "s", value(`[[[0,1]]]`), "imageToNDArrayConfig"},
		{mask, "s", value(`[[[-1]]]`), "class -1"},
		{mask, "s", value(`[[[0.5]]]`), "int64"},
		{mask, "s", tensor.Zeros(tensor.FP32, 1, 1, 1), "fp32[1,1,1]"},
		{mask, "s", tensor.Zeros(tensor.Int32, 1, 1000, 0), ""},
		{`SHOW_IMAGE`, "i", record.ListOf(black(1, 1), black(1, 1)), "allowMultiple"},
		{`CLASSIFIER_OUTPUT, inputName: y`, "y", value(`[[[1]]]`), "[rows,classes]"},
		{`CLASSIFIER_OUTPUT, inputName: y`, "y", tensor.Zeros(tensor.FP32, 1000, 0), "[rows,classes]"},
		{`CLASSIFIER_OUTPUT, inputName: y`, "y", tensor.Zeros(tensor.Uint8, 70000, 1), "limit"},
		{`CLASSIFIER_OUTPUT, inputName: y`, "y", tensor.Vector([]float64{1, math.NaN()}), "not a number"},
		{`CLASSIFIER_OUTPUT, inputName: y`, "y", value(`[16777216,16777217]`), "element 1 would be rounded"},
		{`CLASSIFIER_OUTPUT, inputName: y`, "y", value(`[1e39,2e39]`), "element 0 is out of the range"},
		{`CLASSIFIER_OUTPUT, inputName: y, labels: [a, b]`, "y", value(`[1,2,3]`), "there are 2 labels"},
	} {
		t.Run(c.step, func(t *testing.T) {
			bad := good.Without(c.key)
			if c.value != nil {
				bad = record.Of(c.key, c.value).WithFields(bad.Fields()...)
			}
			_, errs := open(t, "{t: "+c.step+"}").each(t.Context(), bad, good)
			dagtest.ExpectError(t, errs[0], `step "s0"`, `"`+c.key+`"`, c.says)
			if code := dag.CodeOf(errs[0]); code != dag.Invalid && code != dag.TooLarge {
				t.Errorf("the code is %s", code)
			}
			must(t, errs[1])
		})
	}
}

func TestBadConfigs(t *testing.T) {
	for step, says := range map[string]string{
		`IMAGE_TO_NDARRAY, keys: [a, b], outputNames: [c]`:                                       "outputNames: there are 1 for 2 keys",
		`IMAGE_TO_NDARRAY, outputNames: [c, c]`:                                                  "twice",
		`IMAGE_TO_NDARRAY, config: {width: 60000, height: 60000}`:                                "limit",
		`IMAGE_TO_NDARRAY, config: {channelLayout: RGBA}`:                                        "RGBA",
		`IMAGE_TO_NDARRAY, config: {dataType: BOOL}`:                                             "BOOL",
		`IMAGE_TO_NDARRAY, config: {dataType: UINT8, normalization: {type: SCALE}}`:              "UINT8 cannot hold",
		`IMAGE_TO_NDARRAY, config: {normalization: {type: SUBTRACT_MEAN}}`:                       "needs meanRgb",
		`IMAGE_TO_NDARRAY, config: {normalization: {type: STANDARDIZE, meanRgb: [1, 2, 3]}}`:     "needs stdRgb",
		`IMAGE_TO_NDARRAY, config: {channelLayout: GRAYSCALE, normalization: {type: IMAGE_NET}}`: "GRAYSCALE",
		`CROP_GRID, gridX: 100, gridY: 100`:                                                      "10000 cells",
		`DRAW_GRID, gridX: 2000000000, gridY: 1`:                                                 "gridX",
		`DRAW_GRID, gridY: 1`:                                                                    `"gridX" is missing`,
		`DRAW_GRID, gridX: 1, gridY: 1, gridColor: mauve`:                                        "gridColor",
		`DRAW_FIXED_GRID, gridX: 1, gridY: 1, points: [{coords: [0, 0]}]`:                        "points: expected 4",
		`DRAW_BOUNDING_BOX, classColors: {cat: "#12"}`:                                           "classColors",
		`DRAW_BOUNDING_BOX, scale: AT_MOST, resizeW: 5`:                                          "needs resizeW and resizeH",
		`EXTRACT_BOUNDING_BOX, resizeW: 60000, resizeH: 60000`:                                   "limit",
		`LOGGING, keyFilterRegex: "("`:                                                           "keyFilterRegex",
	} {
		refused(t, "{t: "+step+"}", says)
	}
}
