package tensor_test

import (
	"flag"
	"math"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/tutti-gateway/tutti/tensor"
)

func init() { _ = flag.Set("rapid.seed", "1") }

func drawTensor(t *rapid.T, shape []int, text bool) tensor.Tensor {
	count, _ := tensor.Count(shape)
	numbers := rapid.SliceOfN(rapid.Int32(), count, count).Draw(t, "values")
	if !text {
		return tensor.New(numbers, shape...)
	}
	texts := make([]string, count)
	for i, n := range numbers {
		texts[i] = strconv.Itoa(int(n))
	}
	return tensor.New(texts, shape...)
}

func TestShapeOperationsUndoEachOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape := rapid.SliceOfN(rapid.IntRange(0, 4), 1, 4).Draw(t, "shape")
		text := rapid.Bool().Draw(t, "text")
		whole := drawTensor(t, shape, text)
		axis := rapid.IntRange(0, len(shape)-1).Draw(t, "axis")
		cut := rapid.IntRange(0, shape[axis]).Draw(t, "cut")
		if joined, err := tensor.Concat(axis, whole.Slice(axis, 0, cut), whole.Slice(axis, cut, shape[axis])); err != nil ||
			!joined.Equal(whole) {
			t.Fatalf("slices of %s joined to %s: %v", whole, joined, err)
		}
		if stacked, err := tensor.Stack(whole.Split()...); shape[0] > 0 && (err != nil || !stacked.Equal(whole)) {
			t.Fatalf("rows of %s stacked to %s: %v", whole, stacked, err)
		}
		short := whole.Slice(0, 0, shape[0]/2)
		padded, err := tensor.StackPadded(drawTensor(t, nil, text), short, whole)
		if err != nil || !padded.Index(1).Equal(whole) || !padded.Index(0).Slice(0, 0, short.Dim(0)).Equal(short) {
			t.Fatalf("padding changed a row of %s: %v", whole, err)
		}
	})
}

func TestSliceAndPadValues(t *testing.T) {
	grid := tensor.New([]int64{1, 2, 3, 4, 5, 6}, 2, 3)
	if got := grid.Slice(1, 1, 3); !got.Equal(tensor.New([]int64{2, 3, 5, 6}, 2, 2)) {
		t.Errorf("got %v", got.Int64s())
	}
	got, err := tensor.StackPadded(tensor.Scalar[int64](9), tensor.Vector([]int64{1}), grid.Index(1))
	if err != nil || !got.Equal(tensor.New([]int64{1, 9, 9, 4, 5, 6}, 2, 3)) {
		t.Errorf("got %v, %v", got.Int64s(), err)
	}
	if got, err := grid.Reshape(-1, 2); err != nil || !slices.Equal(got.Shape(), []int{3, 2}) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestMisfitsAreErrors(t *testing.T) {
	three := tensor.Vector([]float32{1, 2, 3})
	two := tensor.Vector([]float32{1, 2})
	for name, try := range map[string]func() (tensor.Tensor, error){
		"stack of two shapes": func() (tensor.Tensor, error) { return tensor.Stack(three, two) },
		"join of two types":   func() (tensor.Tensor, error) { return tensor.Concat(0, three, tensor.Vector([]int32{1})) },
		"padding two widths": func() (tensor.Tensor, error) {
			return tensor.StackPadded(three.Index(0), tensor.Zeros(tensor.FP32, 1<<40, 0), tensor.Zeros(tensor.FP32, 0, 1<<40))
		},
		"a gigabyte of padding": func() (tensor.Tensor, error) {
			return tensor.StackPadded(three.Index(0),
				append(slices.Repeat([]tensor.Tensor{two}, 1<<10), tensor.Zeros(tensor.FP32, 1<<18))...)
		},
		"join of scalars":   func() (tensor.Tensor, error) { return tensor.Concat(0, three.Index(0)) },
		"uneven reshape":    func() (tensor.Tensor, error) { return three.Reshape(-1, 2) },
		"two open axes":     func() (tensor.Tensor, error) { return three.Reshape(-1, -1) },
		"too few bytes":     func() (tensor.Tensor, error) { return tensor.FromRaw(tensor.FP32, []byte{1, 2, 3}, 1) },
		"overflowing shape": func() (tensor.Tensor, error) { return tensor.FromRaw(tensor.FP32, nil, 1<<31, 1<<31, 4) },
		"padding to less":   func() (tensor.Tensor, error) { return three.Pad(2, three.Index(0)) },
		"text to a number":  func() (tensor.Tensor, error) { return tensor.Scalar("1").Cast(tensor.Int64) },
		"300 to uint8":      func() (tensor.Tensor, error) { return tensor.Scalar[int64](300).Cast(tensor.Uint8) },
		"-1 to uint64":      func() (tensor.Tensor, error) { return tensor.Scalar[int64](-1).Cast(tensor.Uint64) },
		"2^63 to int64":     func() (tensor.Tensor, error) { return tensor.Scalar[uint64](1 << 63).Cast(tensor.Int64) },
		"NaN to int32":      func() (tensor.Tensor, error) { return tensor.Scalar(math.NaN()).Cast(tensor.Int32) },
		"1e5 to fp16":       func() (tensor.Tensor, error) { return tensor.Scalar[float32](1e5).Cast(tensor.FP16) },
	} {
		if got, err := try(); err == nil {
			t.Errorf("%s gave %s", name, got)
		}
	}
}

func TestCast(t *testing.T) {
	source := tensor.New([]float64{0, 1.75, 2, 100}, 2, 2)
	for dtype := tensor.Bool; dtype <= tensor.FP64; dtype++ {
		want := []float64{0, 1.75, 2, 100}
		if dtype.IsInteger() {
			want[1] = 1
		} else if dtype == tensor.Bool {
			want = []float64{0, 1, 1, 1}
		}
		got, err := source.Cast(dtype)
		if err != nil || !tensor.TypeOf(dtype, 2, 2).Holds(got) || !slices.Equal(got.Float64s(), want) {
			t.Errorf("to %s: %s %v, %v", dtype, got, got.Float64s(), err)
		}
	}
	if got, _ := tensor.Scalar[float32](1 + 3.0/256).Cast(tensor.BF16); got.Float64s()[0] != 1+4.0/256 {
		t.Errorf("a tie must round to even, and gave %v", got.Float64s())
	}
}

func TestTypes(t *testing.T) {
	parse := func(text string) tensor.Type {
		parsed, err := tensor.ParseType(text)
		if err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	if got := parse(" fp32[ -1, 384 ] ").String(); got != "fp32[-1,384]" {
		t.Errorf("got %s", got)
	}
	for _, text := range []string{"", "float", "fp32[", "fp32[]", "fp32[-2]", "fp32[a]", "json", "fp32[99999999999]"} {
		if _, err := tensor.ParseType(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
	for _, c := range []struct {
		port, given    string
		admits, covers bool
	}{
		{"fp32[-1]", "fp32[3]", true, true}, {"fp32[3]", "fp32[-1]", true, false}, {"fp32[3]", "fp32[4]", false, false},
		{"fp32[3]", "fp32[1,3]", false, false}, {"bytes", "string", true, true}, {"string", "bytes", false, false},
		{"int32", "int64", false, false},
	} {
		if port, given := parse(c.port), parse(c.given); port.Admits(given) != c.admits || port.Covers(given) != c.covers {
			t.Errorf("%s given %s: admits %v, covers %v", port, given, port.Admits(given), port.Covers(given))
		}
	}
}
