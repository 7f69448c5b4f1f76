package witness_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/step/witness"
	"github.com/tutti-gateway/tutti/tensor"
)

func of(values ...tensor.Tensor) witness.Witness { return witness.Of(time.UnixMilli(1234), values) }

func floats(values ...float32) tensor.Tensor { return tensor.New(values, len(values)) }

func TestCompare(t *testing.T) {
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for name, c := range map[string]struct {
		a, b tensor.Tensor
		want witness.Difference
	}{
		"same text":         {tensor.Scalar("a"), tensor.Scalar("a"), witness.None},
		"other text":        {tensor.Scalar("a"), tensor.Scalar("b"), witness.Large},
		"texts cut apart":   {tensor.New([]string{"ab", ""}, 2), tensor.New([]string{"a", "b"}, 2), witness.Large},
		"other integer":     {tensor.Scalar(int64(1 << 40)), tensor.Scalar(int64(1<<40 + 1)), witness.Large},
		"absent":            {tensor.Tensor{}, floats(), witness.Large},
		"other shape":       {floats(1, 0), floats(1), witness.Large},
		"last digit":        {floats(1, 2), floats(1, 2.000001), witness.None},
		"half precision":    {floats(1, 2), floats(1.001, 2.002), witness.Slight},
		"a logit near zero": {floats(0.001), floats(-0.001), witness.Slight},
		"swapped":           {floats(1, 0), floats(0, 1), witness.Large},
		"not finite":        {floats(nan, inf, 1), floats(nan, inf, 1), witness.None},
		"finite again":      {floats(nan, 1), floats(0, 1), witness.Large},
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
		t.Fatalf("the witness is %q", before)
	}
	for i := range values {
		changed := slices.Clone(values)
		changed[i] += 0.1
		if before.Compare(of(floats(changed...))) == witness.None {
			t.Errorf("element %d changed unseen", i)
		}
	}
}
