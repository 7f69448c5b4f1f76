package images_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/testenv/steptest"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/preprocess/images"
	"github.com/tutti-gateway/tutti/tensor"
)

const anyImage = `image: "uint8[-1,-1,-1]"`

// chain opens an ensemble of steps, each a kind and its keys, whose one output is that of the last.
func chain(t *testing.T, input, output string, steps ...string) *dag.Plan {
	config := "version: 1\nensembles:\n  e:\n    inputs: {" + input + "}\n    steps:\n"
	for i, step := range steps {
		config += fmt.Sprintf("      - {name: s%d, kind: %s}\n", i+1, step)
	}
	return dagtest.Open(t, config+fmt.Sprintf("    outputs: {out: s%d.%s}", len(steps), output),
		images.DecodeKind, images.ResizeKind, images.CropKind, images.LetterboxKind, images.NormalizeKind, images.EncodeKind)
}

func rowOf(file []byte) dag.Row {
	return dag.Row{Values: []tensor.Tensor{tensor.Scalar(string(file)).As(tensor.Bytes)}}
}

func pngOf(t *testing.T, m pixels.Image) []byte {
	file, err := m.PNG()
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func request(file []byte) string {
	return `{"image":{"b64":"` + base64.StdEncoding.EncodeToString(file) + `"}}`
}

func TestPhotosEqualPython(t *testing.T) {
	paths := []string{testenv.Photo(t, "rocket.jpg"), testenv.Photo(t, "chelsea.png"), testenv.Photo(t, "coins.png")}
	var want [][]string
	if err := json.Unmarshal(testenv.Python(t, nil, append([]string{"testdata/reference.py"}, paths...)...), &want); err != nil {
		t.Fatal(err)
	}
	var req dag.Request
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		req.Rows = append(req.Rows, rowOf(file))
	}
	const imageNet = "normalize_image, mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]"
	for i, c := range [][]string{
		{"fp32[3,224,224]", "decode_image", "resize_image, width: 224, height: 224", "normalize_image, mean: 0.5, std: 0.5"},
		{"fp32[3,224,224]", "decode_image", "resize_image, shortest_edge: 256", "crop_image, width: 224, height: 224, like: torchvision",
			imageNet},
		{"fp16[100,100,3]", "decode_image", "resize_image, shortest_edge: 101, filter: bicubic", "crop_image, width: 100, height: 100",
			imageNet + ", dtype: fp16, layout: hwc"},
		{"fp32[90,120,3]", "decode_image, color: bgr", "resize_image, width: 120, height: 90, like: opencv",
			"normalize_image, scale: 1, mean: [103.939, 116.779, 123.68], layout: hwc"},
		{"uint8[3,160,160]", "decode_image", "letterbox, width: 160, height: 160", "normalize_image, dtype: uint8"},
		{"fp32[1,28,28]", "decode_image, color: gray", "resize_image, width: 28, height: 28, filter: lanczos", "normalize_image"},
		{"uint8[20,400,3]", "decode_image", "resize_image, width: 400, height: 20, filter: bicubic, like: pillow12",
			"normalize_image, dtype: uint8, layout: hwc"},
	} {
		plan := chain(t, "image: bytes", "pixel_values", c[1:]...)
		rows, err := plan.Run(t.Context(), &req)
		if got := plan.Outputs()[0].Type.String(); err != nil || got != c[0] {
			t.Fatalf("%v: the type is %s: %v", c, got, err)
		}
		for photo, row := range rows {
			if sum := sha256.Sum256(row.Values[0].Raw()); hex.EncodeToString(sum[:]) != want[photo][i] {
				t.Errorf("%v differs for %s", c, paths[photo])
			}
		}
	}
}

func TestDecode(t *testing.T) {
	seeThrough := pngOf(t, pixels.Image{Width: 2, Height: 1, Channels: 4, Pix: []byte{255, 0, 10, 255, 1, 2, 3, 0}})
	steptest.Of(images.DecodeKind, "image: bytes", "max_pixels: 2", "image:uint8[-1,-1,3] size:int64[2]").Run(t,
		request(seeThrough), `{"image":[[[255,0,10],[1,2,3]]],"size":[1,2]}`,
		request(seeThrough[:50]), "the PNG is cut short, after 50 bytes",
		request([]byte("a cat")), "expected a JPEG, PNG, WebP, GIF or BMP image, but got 5 bytes of text",
		request(pngOf(t, pixels.New(3, 1, 1))), "the image is 3x1, and the limit is 2 pixels")
	steptest.Of(images.DecodeKind, "image: bytes", "color: bgr, background: yellow", "image:uint8[-1,-1,3]").Run(t,
		request(seeThrough), `{"image":[[[10,0,255],[0,255,255]]]}`)
	steptest.Refused(t, images.DecodeKind, "image: bytes", "background: sky", "background", "no colour")
}

// A hundred small files that each claim 144 MB are not decoded together, and the sound row among them is answered.
func TestLargeImagesRunFewAtATime(t *testing.T) {
	small, err := pixels.New(8, 8, 1).JPEG(90)
	if err != nil {
		t.Fatal(err)
	}
	large := bytes.Replace(small, []byte("\x08\x00\x08\x00\x08\x01"), []byte("\x08\x17\x70\x1F\x40\x01"), 1)
	var most atomic.Int64
	trace := dag.Trace{StepOutput: func(_ string, _ []dag.Port, rows []dag.Row) { most.CompareAndSwap(0, int64(len(rows)-1)) }}
	rows, err := chain(t, "image: bytes", "size", "decode_image").Run(dag.WithTrace(t.Context(), trace), &dag.Request{
		Partial: true,
		Rows:    append(slices.Repeat([]dag.Row{rowOf(large)}, 100), rowOf(small)),
	})
	if err != nil || most.Load() > 0 || dag.CodeOf(rows[99].Err) != dag.Invalid || rows[100].Err != nil {
		t.Errorf("%d more at once: %v, %v, %v", most.Load(), err, rows[99].Err, rows[100].Err)
	}
}

func TestResize(t *testing.T) {
	steptest.Of(images.ResizeKind, anyImage, "width: 1, height: 1, filter: area", "image:uint8[1,1,-1]").Run(t,
		`{"image":[[[10],[20]]]}`, `{"image":[[[15]]]}`,
		`{"image":[[[1,2,3,4]],[[3,4,5,6]]]}`, `{"image":[[[2,3,4,5]]]}`,
		`{"image":[[[1,2]]]}`, "1, 3 or 4 channels")
	for _, c := range []struct {
		keys          string
		width, height int
		want          string
	}{
		{"shortest_edge: 8", 30, 11, "uint8[8,21,1]"},
		{"shortest_edge: 8, longest_edge: 16", 11, 30, "uint8[16,6,1]"},
		{"shortest_edge: 8, longest_edge: 21", 30, 11, "uint8[8,21,1]"},
		{"longest_edge: 40", 30, 11, "uint8[14,40,1]"},
		{"longest_edge: 4", 300, 1, "uint8[1,4,1]"},
		{"width: 10", 30, 11, "uint8[3,10,1]"},
		{"height: 10", 30, 11, "uint8[10,27,1]"},
		{"width: 224, height: 224", 1, 60000, "uint8[224,224,1]"},
		{"shortest_edge: 224", 1, 1000, "the 1x1000 image would become 224x224000, and the limit is 16000000 pixels"},
	} {
		rows, err := chain(t, anyImage, "image", "resize_image, "+c.keys).Run(t.Context(),
			&dag.Request{Partial: true, Rows: []dag.Row{{Values: []tensor.Tensor{pixels.New(c.width, c.height, 1).Tensor()}}}})
		if got := fmt.Sprint(rows[0].Values, rows[0].Err); err != nil || !strings.Contains(got, c.want) {
			t.Errorf("%v: got %s, %v", c, got, err)
		}
	}
	steptest.Refused(t, images.ResizeKind, anyImage, "filter: lanczos, like: opencv", "needs a size", "lanczos needs like: pillow")
	steptest.Refused(t, images.ResizeKind, anyImage, "width: 2, shortest_edge: 2", "not some of each")
	steptest.Refused(t, images.ResizeKind, anyImage, "longest_edge: 1, shortest_edge: 2", "less than shortest_edge")
}

func TestCrop(t *testing.T) {
	const four, one = `{"image":[[[1],[2],[3],[4]]]}`, `{"image":[[[7]]]}`
	steptest.Of(images.CropKind, anyImage, "width: 1, height: 2", "image:uint8[2,1,-1] region:fp32[4]").Run(t,
		four, `{"image":[[[0]],[[2]]],"region":[0.25,-1,0.5,1]}`)
	steptest.Of(images.CropKind, anyImage, "width: 1, height: 2, like: torchvision", "image:uint8[2,1,-1]").Run(t,
		four, `{"image":[[[3]],[[0]]]}`)
	steptest.Of(images.CropKind, anyImage, "width: 2, height: 1, left: 3, top: 0", "image:uint8[1,2,-1]").Run(t,
		four, `{"image":[[[4],[0]]]}`, one, "outside the 1x1 image")
}

func TestLetterbox(t *testing.T) {
	const wide = `{"image":[[[1],[2]]]}`
	steptest.Of(images.LetterboxKind, anyImage, "width: 2, height: 4", "image:uint8[4,2,-1] region:fp32[4]").Run(t,
		wide, `{"image":[[[114],[114]],[[1],[2]],[[114],[114]],[[114],[114]]],"region":[0,-1,1,3]}`,
		`{"image":[[[5]]]}`, `{"image":[[[114],[114]],[[5],[5]],[[5],[5]],[[114],[114]]],"region":[0,-0.5,1,1.5]}`)
	steptest.Of(images.LetterboxKind, anyImage, "width: 2, height: 2, align: top_left, enlarge: false, fill: red",
		"image:uint8[2,2,-1] region:fp32[4]").Run(t,
		`{"image":[[[1,2,3]]]}`, `{"image":[[[1,2,3],[255,0,0]],[[255,0,0],[255,0,0]]],"region":[0,0,2,2]}`)
	steptest.Refused(t, images.LetterboxKind, anyImage, "width: 2, height: 2, fill: sky", "fill", "no colour")
}

func TestNormalize(t *testing.T) {
	const two = `{"image":[[[0,51,255],[255,102,0]]]}`
	steptest.Of(images.NormalizeKind, anyImage, "mean: [0, 0.2, 0.5], std: 0.5", "pixel_values:fp32[-1,-1,-1]").Run(t,
		two, `{"pixel_values":[[[0,2]],[[0,0.4]],[[1,-1]]]}`,
		`{"image":[[[1]]]}`, "mean and std are for 3 channels, but the image has 1")
	steptest.Of(images.NormalizeKind, `image: "uint8[1,2,3]"`, "dtype: int64, mean: 128, layout: hwc", "pixel_values:int64[1,2,3]").Run(t,
		two, `{"pixel_values":[[[-128,-77,127],[127,-26,-128]]]}`)
	for keys, want := range map[string]string{
		"std: 0":                           "divided by 0",
		"scale: 0":                         "other than 0",
		"mean: [0.1, 0.2]":                 "it has 2 numbers",
		"std: [1, 1]":                      "std has 2",
		"mean: [123.7, 116.8, 103.9]":      "add scale: 1",
		"dtype: int8":                      "int8 has no room",
		"mean: [0.1, 0.1, 0.1, 0.1]":       "are for 4 channels, but the image has 3",
		"std: [58.4, 57.1, 57.4], mean: 0": "add scale: 1",
	} {
		steptest.Refused(t, images.NormalizeKind, `image: "uint8[-1,-1,3]"`, keys, want)
	}
}

func TestEncode(t *testing.T) {
	const red = `{"image":[[[254,0,0],[254,0,0]]]}`
	steptest.Of(images.EncodeKind, anyImage, "format: png", "image:bytes").Run(t,
		red, request(pngOf(t, pixels.Image{Width: 2, Height: 1, Channels: 3, Pix: []byte{254, 0, 0, 254, 0, 0}})))
	dagtest.Expect(t, chain(t, anyImage, "image", "encode_image, format: jpeg, quality: 100, color: bgr", "decode_image"),
		red, `{"out":[[[0,0,254],[0,0,254]]]}`)
}
