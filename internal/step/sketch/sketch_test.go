package sketch_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/step/sketch"
	"github.com/tutti-gateway/tutti/tensor"
)

func of(values ...tensor.Tensor) sketch.Sketch { return sketch.Of(time.UnixMilli(1234), values) }

func floats(values ...float32) tensor.Tensor { return tensor.New(values, len(values)) }

func TestCompare(t *testing.T) {
	nan := float32(math.NaN())
	inf := float32(math.Inf(1))
	for name, c := range map[string]struct {
		a, b tensor.Tensor
		want sketch.Difference
	}{
		"same text":         {tensor.Scalar("a"), tensor.Scalar("a"), sketch.None},
		"other text":        {tensor.Scalar("a"), tensor.Scalar("b"), sketch.Large},
		"texts cut apart":   {tensor.New([]string{"ab", ""}, 2), tensor.New([]string{"a", "b"}, 2), sketch.Large},
		"other integer":     {tensor.Scalar(int64(1 << 40)), tensor.Scalar(int64(1<<40 + 1)), sketch.Large},
		"absent":            {tensor.Tensor{}, floats(), sketch.Large},
		"other shape":       {floats(1, 0), floats(1), sketch.Large},
		"last digit":        {floats(1, 2), floats(1, 2.000001), sketch.None},
		"half precision":    {floats(1, 2), floats(1.001, 2.002), sketch.Slight},
		"a logit near zero": {floats(0.001), floats(-0.001), sketch.Slight},
		"swapped":           {floats(1, 0), floats(0, 1), sketch.Large},
		"not finite":        {floats(nan, inf, 1), floats(nan, inf, 1), sketch.None},
		"finite again":      {floats(nan, 1), floats(0, 1), sketch.Large},
	} {
		if got := of(c.a).Compare(of(c.b)); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestAChangeInAnyElementShows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := make([]float32, 384)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	before := of(floats(values...))
	if !before.Valid() || !before.HasFloats() || len(before) != 88 || before.Time().UnixMilli() != 1234 {
		t.Fatalf("the sketch is %q", before)
	}
	for i := range values {
		changed := slices.Clone(values)
		changed[i] += 0.1
		if before.Compare(of(floats(changed...))) == sketch.None {
			t.Errorf("element %d changed unseen", i)
		}
	}
}
