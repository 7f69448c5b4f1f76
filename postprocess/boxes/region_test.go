package boxes_test

import (
	"context"
	"errors"
	"image"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// spotter is a model that finds the red part of its image, as a box and as a mask.
type spotter struct{}

func (*spotter) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs: []dag.Port{{Name: "image", Type: pixels.Type()}},
		Outputs: []dag.Port{{Name: "output0", Type: tensor.TypeOf(tensor.FP32, 1, 6)},
			{Name: "mask", Type: tensor.TypeOf(tensor.Int64, -1, -1)}},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
			m, err := pixels.FromTensor(in.Values[0])
			r, mask := redPart(m)
			w := float32(m.Width)
			h := float32(m.Height)
			box := []float32{float32(r.Min.X+r.Max.X) / 2 / w, float32(r.Min.Y+r.Max.Y) / 2 / h, float32(r.Dx()) / w, float32(r.Dy()) / h,
				1, 1}
			out.Values[0] = tensor.New(box, 1, 6)
			out.Values[1] = tensor.New(mask, m.Height, m.Width)
			return err
		}).Open,
	}, nil
}

func redPart(m pixels.Image) (r image.Rectangle, mask []int64) {
	mask = make([]int64, m.Width*m.Height)
	for i := range mask {
		if x, y := i%m.Width, i/m.Width; m.Pix[3*i] > 127 {
			mask[i] = 1
			r = r.Union(image.Rect(x, y, x+1, y+1))
		}
	}
	return r, mask
}

var withSpotter = append(slices.Clip(kinds), dag.Kind{Name: "spotter", New: func() dag.Config { return &spotter{} }},
	dag.Kind{Name: "corner", New: func() dag.Config { return &corner{} }})

// spot is the red part of a black photo of 80 by 40.
var spot = image.Rect(48, 12, 56, 20)

// afterDecoding returns a config whose steps may call the ensembles in inner.
func afterDecoding(steps, outputs string) string {
	return strings.Replace(config("image bytes", "{name: photo, kind: decode_image}, "+steps, outputs), "ensembles: {",
		"default: e, ensembles: {"+inner, 1)
}

const inner = `
 keeps: {inputs: {image: "uint8[-1,-1,-1]"}, steps: [` + letterbox + `], outputs: {image: frame.image}},
 gives: {inputs: {image: "uint8[-1,-1,-1]"}, steps: [` + letterbox + `], outputs: {image: frame.image, region: frame.region}},
 takes: {inputs: {image: "uint8[-1,-1,-1]", region: "fp32[4]"}, steps: [` + letterbox + `],
   outputs: {image: frame.image, region: frame.region}},
 wraps: {inputs: {image: "uint8[-1,-1,-1]"}, steps: [{name: in, kind: ensemble, ensemble: gives}], outputs: {image: in.image}},
 passes: {inputs: {image: "uint8[-1,-1,-1]"}, steps: [{name: in, kind: ensemble, ensemble: gives}],
   outputs: {image: in.image, region: in.region}},
 resizes: {inputs: {image: "uint8[-1,-1,-1]"}, steps: [{name: big, kind: resize_image, width: 160, filter: nearest}],
   outputs: {image: big.image}}, `

func calls(ensemble string) string {
	return "{name: " + ensemble + ", kind: ensemble, ensemble: " + ensemble + "}, "
}

func spotted(t *testing.T, steps, outputs string) []tensor.Tensor {
	t.Helper()
	m := pixels.New(80, 40, 3)
	for y := spot.Min.Y; y < spot.Max.Y; y++ {
		for x := spot.Min.X; x < spot.Max.X; x++ {
			m.Row(y)[3*x] = 255
		}
	}
	file, _ := m.PNG()
	plan := dagtest.Open(t, afterDecoding(steps, outputs), withSpotter...)
	out, err := run(t, plan, tensor.Scalar(string(file)).As(tensor.Bytes))
	if err != nil {
		t.Fatal(err)
	}
	return out
}

const (
	crop      = "{name: crop, kind: crop_image, left: 40, top: 8, width: 32, height: 16}, "
	letterbox = "{name: frame, kind: letterbox, width: 160, height: 160, filter: nearest}, "
	detect    = "{name: model, kind: spotter}, {name: s, kind: yolo_boxes, layout: v5, width: 1, height: 1}"
)

func expectBox(t *testing.T, got tensor.Tensor, want ...float64) {
	t.Helper()
	if !slices.EqualFunc(got.Float64s(), want, func(a, b float64) bool { return math.Abs(a-b) < 1e-3 }) {
		t.Errorf("got %v, want %v", got.Float64s(), want)
	}
}

func TestResultsGoBackThroughAllThatMadeTheModelsImage(t *testing.T) {
	for name, steps := range map[string]string{
		"a letterbox":          letterbox,
		"a crop and letterbox": crop + letterbox,
		"a letterbox and crop": letterbox + "{name: crop, kind: crop_image, left: 80, top: 50, width: 60, height: 40}, ",
		"a resize between":     crop + "{name: wide, kind: resize_image, width: 160, height: 16, filter: nearest}, " + letterbox,
		"a nested letterbox":   calls("gives"),
		"one that is told":     crop + calls("takes"),
		"one two deep":         calls("passes") + calls("takes"),
		"a nested resize":      crop + calls("resizes"),
		"a crop elsewhere":     crop + "{name: frame, kind: letterbox, width: 80, height: 80, inputs: {image: photo.image}}, ",
		"only elsewhere": crop + letterbox +
			"{name: big, kind: resize_image, width: 160, filter: nearest, inputs: {image: photo.image}}, ",
		"another photo": crop + "{name: file, kind: encode_image}, {name: other, kind: decode_image}, " +
			"{name: frame, kind: letterbox, width: 80, height: 80, inputs: {image: photo.image}}, ",
	} {
		t.Run(name, func(t *testing.T) {
			const paint = ", {name: drawn, kind: draw_mask, colors: [black, red], opacity: 1, inputs: {image: photo.image}}"
			out := spotted(t, steps+detect+paint, "boxes: s.boxes, drawn: drawn.image")
			expectBox(t, out[0], 48, 12, 56, 20)
			drawn, _ := pixels.FromTensor(out[1])
			if got, _ := redPart(drawn); got != spot {
				t.Errorf("the mask is at %v", got)
			}
		})
	}
}

func TestAPieceOrAnImageThatIsDecodedAgainHasItsOwnPixels(t *testing.T) {
	const cut = "{name: cut, kind: cut_cells, columns: 1, rows: 1, corners: [[80,56],[120,56],[80,88],[120,88]]}, "
	again := "{name: again, kind: letterbox, width: 80, height: 80, filter: nearest}, "
	expectBox(t, spotted(t, letterbox+cut+again+detect+", {name: all, kind: gather, inputs: {b: s.boxes}}", "b: all.b")[0], 16, 8, 32, 24)
	expectBox(t, spotted(t, crop+"{name: file, kind: encode_image}, {name: other, kind: decode_image}, "+letterbox+detect,
		"b: s.boxes")[0], 8, 4, 16, 12)
}

func TestARegionThatANestedEnsembleLosesIsRefused(t *testing.T) {
	for steps, want := range map[string]string{
		calls("keeps"):                    `ensemble "keeps" changes it and does not give it: add {region: frame.region} to its outputs`,
		calls("keeps") + calls("resizes"): `ensemble "keeps" changes it and does not give it`,
		calls("wraps"):                    `ensemble "wraps" changes it and does not give it: add {region: in.region} to its outputs`,
		crop + calls("gives"):             `ensemble "gives" changes it without being given crop.region: add "region" to its inputs`,
		crop + calls("passes"):            `ensemble "passes" changes it without being given crop.region`,
		calls("gives") + calls("passes"):  `ensemble "passes" changes it without being given gives.region`,
	} {
		_, err := dagtest.Load(t, afterDecoding(steps+detect, "b: s.boxes"), withSpotter...)
		dagtest.ExpectError(t, err, want)
	}
}

// corner is a model that finds one box, from (10, 20) to (30, 40) in the pixels of its input.
type corner struct{}

func (*corner) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "pixel_values", Type: tensor.AnyShape(tensor.FP32)}},
		Outputs: []dag.Port{{Name: "output0", Type: tensor.TypeOf(tensor.FP32, 1, 6)}},
		Open: dag.PerRow(func(_ *dag.Request, _ dag.Row, out *dag.Row) error {
			out.Values[0] = tensor.New([]float32{20, 30, 20, 20, 1, 1}, 1, 6)
			return nil
		}).Open,
	}, nil
}

func TestYOLOTakesItsSizeFromTheModelsInput(t *testing.T) {
	steps := func(layout, keys string) string {
		return "{name: big, kind: resize_image, width: 160, height: 40}, {name: pixels, kind: normalize_image, layout: " + layout + "}, " +
			"{name: model, kind: corner}, {name: other, kind: normalize_image, inputs: {image: photo.image}}, " +
			"{name: s, kind: yolo_boxes, layout: v5" + keys + "}"
	}
	for _, layout := range []string{"chw", "hwc"} {
		expectBox(t, spotted(t, steps(layout, ""), "b: s.boxes")[0], 5, 20, 15, 40)
	}
	expectBox(t, spotted(t, steps("chw", ", width: 80, height: 80"), "b: s.boxes")[0], 10, 10, 30, 20)
}

// away is a model whose server has not answered yet.
type away struct{}

func (*away) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{}, dag.Deferred(errors.New("its server is away"), make(chan struct{}))
}

func TestADetectorLoadsWhileItsModelIsAway(t *testing.T) {
	kinds := append(slices.Clip(kinds), dag.Kind{Name: "spotter", New: func() dag.Config { return &away{} }})
	path := testenv.File(t, "tutti.yaml", config("image bytes", "{name: photo, kind: decode_image}, "+letterbox+detect, "b: s.boxes"))
	loaded, err := configs.Load(t.Context(), path, configs.Options{Kinds: kinds})
	if err == nil {
		err = loaded.Close()
	}
	if err != nil {
		t.Error(err)
	}
}

func TestARegionThatMayComeTwoWaysMustBeNamed(t *testing.T) {
	steps := func(when, region string) string {
		return "{name: crop, kind: crop_image, left: 40, top: 8, width: 32, height: 16, when: 'photo.size[0] " + when + " 9'}, " +
			"{name: frame, kind: letterbox, width: 160, height: 160, filter: nearest, inputs: {image: [crop.image, photo.image]" +
			region + "}}, " + detect
	}
	_, err := dagtest.Load(t, config("image bytes", "{name: photo, kind: decode_image}, "+steps(">", ""), "b: s.boxes"), withSpotter...)
	dagtest.ExpectError(t, err, `step "frame": input "region" could be crop.region or photo.region`)
	for _, when := range []string{"<", ">"} {
		expectBox(t, spotted(t, steps(when, ", region: [crop.region, photo.region]"), "b: s.boxes")[0], 48, 12, 56, 20)
	}
	_, err = dagtest.Load(t, config(anyImage, detect, "b: s.boxes"), withSpotter...)
	dagtest.ExpectError(t, err, `input "size"`, `no step that "output0" is made from gives that name`)
}
