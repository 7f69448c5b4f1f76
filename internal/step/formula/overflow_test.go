package formula_test

import (
	"math"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/step/formula"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestIntegersDoNotWrapAround(t *testing.T) {
	largest := tensor.Vector([]int64{math.MaxInt64})
	for source, wraps := range map[string]bool{
		"x[0] + 1": true, "x * 4": true, "-x[0] - 2": true, "-x[0] - 1": false, "x[0] * 1.5": false,
	} {
		program, err := formula.Compile(source, []tensor.Type{largest.Type()})
		if err != nil {
			t.Fatal(err)
		}
		got, err := program.Eval(begin(t.Context(), t), []tensor.Tensor{largest})
		if wraps != (err != nil) || wraps && !strings.Contains(err.Error(), "range of int64") {
			t.Errorf("%s: %v, %v", source, got, err)
		}
	}
}
