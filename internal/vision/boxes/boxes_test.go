package boxes_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"image"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/vision/boxes"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

func askOpenCV[Answer, Job any](t *testing.T, jobs []Job) (answers []Answer) {
	t.Helper()
	request, _ := json.Marshal(jobs)
	if err := json.Unmarshal(testenv.Python(t, request, "testdata/opencv.py"), &answers); err != nil || len(answers) != len(jobs) {
		t.Fatal(len(answers), err)
	}
	return answers
}

func TestSuppressKeepsWhatOpenCVKeeps(t *testing.T) {
	type job struct {
		Found   []boxes.Detection
		Overlap float64
		Across  bool
	}
	random := rand.New(rand.NewPCG(1, 2))
	jobs := make([]job, 40)
	for i := range jobs {
		jobs[i].Overlap = []float64{0, 0.1, 0.45, 0.7, 1}[i%5]
		jobs[i].Across = i%2 == 0
		for range 1 + 5*i {
			box := boxes.Centered(30+40*random.Float64(), 30+40*random.Float64(), 5+40*random.Float64(), 5+40*random.Float64())
			score := float64(1+random.IntN(32)) / 32 // with ties
			jobs[i].Found = append(jobs[i].Found, boxes.Detection{Box: box, Score: score, Class: random.IntN(3)})
		}
	}
	for i, indexes := range askOpenCV[[]int](t, jobs) {
		var want []boxes.Detection
		for _, index := range indexes {
			want = append(want, jobs[i].Found[index])
		}
		if got, _ := suppress(t.Context(), jobs[i].Found, jobs[i].Overlap, jobs[i].Across, 1000); !slices.Equal(got, want) {
			t.Errorf("job %d: kept %d boxes, and OpenCV %d", i, len(got), len(want))
		}
	}
}

func suppress(ctx context.Context, found []boxes.Detection, overlap float64, across bool, limit int) ([]boxes.Detection, error) {
	work := turn.Shared.Begin(ctx, 0)
	defer work.End()
	return boxes.Suppress(&work, found, overlap, across, limit)
}

func TestSuppressStopsForACallerWhoHasLeft(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	leave()
	if _, err := suppress(ctx, make([]boxes.Detection, 10), 0.5, true, 10); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestSuppressLooksOnlyAtTheBest(t *testing.T) {
	found := slices.Repeat([]boxes.Detection{{Box: boxes.Unit, Score: 1}}, 30_001)
	found[0] = boxes.Detection{Box: boxes.Centered(9, 9, 1, 1), Score: 0.5}
	if kept, _ := suppress(t.Context(), found, 0.5, true, 10); len(kept) != 1 {
		t.Errorf("kept %v", kept)
	}
}

func TestLinesAreOpenCVs(t *testing.T) {
	type job struct {
		A, B            image.Point
		Side, Thickness int
		Box             bool
	}
	random := rand.New(rand.NewPCG(3, 4))
	jobs := make([]job, 200)
	for i := range jobs {
		point := func() image.Point { return image.Pt(random.IntN(32), random.IntN(32)) }
		j := job{A: point(), B: point(), Side: 32, Thickness: 1}
		if i%2 == 0 { // boxes of any thickness, also past the edges
			j.Box = true
			j.Thickness = 1 + i/2%8
			j.A = j.A.Sub(image.Pt(8, 8))
			j.B = j.A.Add(point()).Add(image.Pt(1, 1))
		}
		jobs[i] = j
	}
	for i, want := range askOpenCV[[]byte](t, jobs) {
		j := jobs[i]
		c := boxes.NewCanvas(pixels.New(j.Side, j.Side, 1))
		pen := boxes.Pen{Color: boxes.Lime, Thickness: j.Thickness}
		if j.Box {
			c.Outline(image.Rectangle{Min: j.A, Max: j.B}, pen)
		} else {
			a := boxes.Point{X: float64(j.A.X), Y: float64(j.A.Y)}
			b := boxes.Point{X: float64(j.B.X), Y: float64(j.B.Y)}
			c.Grid(boxes.Grid{Corners: [4]boxes.Point{a, b, a, b}, Columns: 1, Rows: 1}, pen, pen)
		}
		if !bytes.Equal(c.Pix, want) {
			t.Errorf("%+v differs", j)
		}
	}
}

func TestASlantedThickLineHasThePixelsWithinReach(t *testing.T) {
	c := boxes.NewCanvas(pixels.New(30, 30, 3))
	pen := boxes.Pen{Color: boxes.Lime, Thickness: 4}
	a := boxes.Point{X: 5, Y: 22}
	b := boxes.Point{X: 35, Y: 3}
	c.Grid(boxes.Grid{Corners: [4]boxes.Point{a, b, a, b}, Columns: 1, Rows: 1}, pen, pen)
	for i := range 30 * 30 {
		x := float64(i%30) - a.X
		y := float64(i/30) - a.Y
		dx := b.X - a.X
		dy := b.Y - a.Y
		along := min(max((x*dx+y*dy)/(dx*dx+dy*dy), 0), 1)
		if near := math.Hypot(x-along*dx, y-along*dy) <= 2; near != (c.Pix[3*i+1] == 255) {
			t.Errorf("at %d, %d", i%30, i/30)
		}
	}
}

func TestAnyNumbersCanBeDrawnAndCut(t *testing.T) {
	number := rapid.OneOf(rapid.Float64Range(-20, 20), rapid.Float64(),
		rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.Inf(-1), 1e300, 0}))
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.SliceOfN(number, 8, 8).Draw(t, "v")
		c := boxes.NewCanvas(pixels.New(9, 7, 4))
		pen := boxes.Pen{Thickness: rapid.Int().Draw(t, "thickness")}
		grid := boxes.Grid{Columns: 3, Rows: 2}
		box := boxes.Box{X1: v[0], Y1: v[1], X2: v[2], Y2: v[3]}
		for i := range grid.Corners {
			grid.Corners[i] = boxes.Point{X: v[2*i], Y: v[2*i+1]}
		}
		c.Grid(grid, pen, pen)
		c.Outline(box.Truncate(), pen)
		c.Caption(box.Round(), boxes.Describe(rapid.String().Draw(t, "label"), &v[4]), pen)
		if err := c.Mask(boxes.Mask{Width: 2, Height: 1, Classes: []int64{0, 1}}, box.Round(), boxes.Tint{}); err != nil {
			t.Fatal(err)
		}
		for _, cell := range grid.Cells(v[5], 9, 7) {
			if r := cell.Truncate(); grid.Finite() && !r.In(c.Bounds()) {
				t.Fatalf("a cell is %v", r)
			}
		}
	})
}

func TestCells(t *testing.T) {
	for _, c := range []struct {
		corners [4]boxes.Point
		aspect  float64
		want    []image.Rectangle
	}{
		{[4]boxes.Point{{0, 0}, {1, 0}, {0, 1}, {1, 1}}, 0, []image.Rectangle{image.Rect(0, 0, 50, 100), image.Rect(50, 0, 100, 100)}},
		{[4]boxes.Point{{0.29, 0}, {0.57, 0}, {0.29, 1}, {0.57, 1}}, 0,
			[]image.Rectangle{image.Rect(29, 0, 43, 100), image.Rect(43, 0, 57, 100)}},
		// The middle line runs from 35.5, 15 to 45, 60.
		{[4]boxes.Point{{0.1, 0.1}, {0.61, 0.2}, {0.2, 0.5}, {0.7, 0.7}}, 0,
			[]image.Rectangle{image.Rect(10, 10, 45, 60), image.Rect(35, 15, 69, 70)}},
		{[4]boxes.Point{{0, 0}, {0.4, 0}, {0, 0.4}, {0.4, 0.4}}, 1, []image.Rectangle{image.Rect(0, 0, 30, 40), image.Rect(10, 0, 50, 40)}},
	} {
		var got []image.Rectangle
		for _, cell := range (boxes.Grid{Corners: c.corners, Columns: 2, Rows: 1}).Pixels(100, 100).Cells(c.aspect, 100, 100) {
			got = append(got, cell.Truncate())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%v: got %v, want %v", c.corners, got, c.want)
		}
	}
}

func TestPaletteHasJavasDraws(t *testing.T) {
	want := []boxes.Color{boxes.Lime, {153, 145, 19}, {40, 87, 181}}
	if got := boxes.Palette([]boxes.Color{boxes.Lime}, 3); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzParseColor(f *testing.F) {
	for text, want := range map[string]boxes.Color{
		"green": {0, 128, 0}, " Navy": {0, 0, 128}, "#0aFF10": {10, 255, 16}, "rgb(1, 2,255)": {1, 2, 255},
	} {
		if got, err := boxes.ParseColor(text); got != want || err != nil {
			f.Errorf("%q: %v, %v", text, got, err)
		}
		f.Add(text)
	}
	for _, text := range []string{"", "#12345", "#12345g", "rgb(1,2)", "rgb(1,2,256)", "grene"} {
		if _, err := boxes.ParseColor(text); err == nil {
			f.Errorf("%q was taken", text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := boxes.ParseColor(text); err != nil && got != (boxes.Color{}) {
			t.Errorf("%q: %v with %v", text, got, err)
		}
	})
}
