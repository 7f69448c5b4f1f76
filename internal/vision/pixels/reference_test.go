package pixels

import (
	"encoding/json"
	"flag"
	"image/color"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

var sizes = flag.String("sizes", "40", "how many random sizes are compared with Pillow and OpenCV")

type stored struct {
	Shape [3]int
	Path  string
}

type referenceCase struct {
	Name, Path, Way string
	Given, Want     stored
}

func (s stored) load(t *testing.T) Image {
	return Image{s.Shape[1], s.Shape[0], s.Shape[2], testenv.Read(t, s.Path)}
}

// distance returns the largest difference between the values of two images, or 256 if their shapes differ.
func distance(a, b Image) (most int) {
	if a.Bounds() != b.Bounds() || a.Channels != b.Channels || len(a.Pix) != len(b.Pix) {
		return 256
	}
	if string(a.Pix) == string(b.Pix) {
		return 0
	}
	for i, value := range a.Pix {
		most = max(most, int(value)-int(b.Pix[i]), int(b.Pix[i])-int(value))
	}
	return most
}

func TestAgainstPillowAndOpenCV(t *testing.T) {
	folder := t.TempDir()
	testenv.Python(t, nil, "testdata/reference.py", folder, filepath.Dir(testenv.Photo(t, "chelsea.png")), *sizes)
	var cases struct{ Decode, Resize []referenceCase }
	err := json.Unmarshal(testenv.Read(t, filepath.Join(folder, "cases.json")), &cases)
	if err != nil || len(cases.Decode) == 0 || len(cases.Resize) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	t.Run("decode", func(t *testing.T) {
		for _, c := range cases.Decode {
			checkDecode(t, c)
		}
	})
	t.Run("resize", func(t *testing.T) {
		for _, c := range cases.Resize {
			checkResize(t, c)
		}
	})
}

func checkDecode(t *testing.T, c referenceCase) {
	options := map[string]Options{
		"gray": {Color: Gray}, "bgr": {Color: BGR}, "stored": {IgnoreOrientation: true},
		"background": {Background: &color.RGBA{R: 250, G: 128, B: 3}},
	}[c.Way]
	data := testenv.Read(t, c.Path)
	want := c.Want.load(t)
	if got, err := Decode(t.Context(), data, options); err != nil || distance(got, want) > 0 {
		t.Errorf("%s: off by %d: %v", c.Name, distance(got, want), err)
	}
	if c.Way != "rgb" {
		return
	}
	if header, _ := Inspect(data); header.Width != want.Width || header.Height != want.Height {
		t.Errorf("%s: the header is %v", c.Name, header)
	}
	if len(data) > 300 && len(data) < 50_000 && !strings.Contains(c.Name, "two pictures") && c.Name != "gif rgb" {
		for _, size := range []int{24, len(data) / 2, len(data) - 30} {
			if _, err := Decode(t.Context(), data[:size], options); err == nil || !strings.Contains(err.Error(), "is cut short") {
				t.Errorf("%s, cut to %d of %d bytes: %v", c.Name, size, len(data), err)
			}
		}
	}
}

func checkResize(t *testing.T, c referenceCase) {
	filter, ok := map[string]Filter{
		"pillow nearest": PillowNearest, "pillow bilinear": PillowBilinear, "pillow bicubic": PillowBicubic,
		"pillow lanczos": PillowLanczos, "pillow box": PillowBox, "pillow hamming": PillowHamming,
		"opencv nearest": OpenCVNearest, "opencv linear": OpenCVLinear, "opencv cubic": OpenCVCubic, "opencv area": OpenCVArea,
	}[c.Way]
	tolerance := 0
	if filter == OpenCVCubic { // OpenCV's own answer depends on the processor
		tolerance = 1
	}
	want := c.Want.load(t)
	if got, err := c.Given.load(t).Resize(want.Width, want.Height, filter); !ok || err != nil || distance(got, want) > tolerance {
		t.Errorf("%s from %v to %v: off by %d: %v", c.Way, c.Given.Shape, c.Want.Shape, distance(got, want), err)
	}
}
