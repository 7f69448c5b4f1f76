// Package exact converts a model's numbers to their declared type, and never rounds one.
package exact

import (
	"fmt"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// Cast refuses if the declared type would change a value.
func Cast(value tensor.Tensor, declared tensor.DType) (tensor.Tensor, error) {
	cast, err := value.Cast(declared)
	if err == nil && sameNumbers(value, cast) {
		return cast, nil
	}
	return value, fmt.Errorf("the model gave %s, with values that the declared %s cannot hold exactly: "+
		"declare it as %s, or convert it in the model with astype", value, declared, value.DType())
}

func sameNumbers(value, cast tensor.Tensor) bool {
	if value.DType().IsFloat() {
		same := func(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }
		return slices.EqualFunc(value.Float64s(), cast.Float64s(), same)
	}
	back, err := cast.Cast(value.DType()) // a float64 would round a large integer
	return err == nil && back.Equal(value)
}
