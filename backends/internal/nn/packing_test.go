package nn

import (
	"math"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestPackedFormRefusesAMaskedStart(t *testing.T) {
	for mask, refused := range map[[4]int64]bool{{1, 0, 1, 1}: false, {1, 1, 0, 1}: true, {0, 0, 1, 0}: true} {
		rows := tensor.New(mask[:], 2, 2)
		_, err := (&packer{text: &Text{}, form: packedForm}).pack(batch.Batch{Inputs: []tensor.Tensor{rows, rows}})
		if refused != (err != nil) || refused && dag.CodeOf(err) != dag.Invalid {
			t.Error(mask, err)
		}
	}
}

func TestABatchIsSplitIfAnAverageIsNotFinite(t *testing.T) {
	nan := float32(math.NaN())
	inf := float32(math.Inf(1))
	for _, c := range []struct {
		averages tensor.Tensor
		split    bool
	}{
		{tensor.New([]float32{1, 2, 3, 4}, 2, 2), false},
		{tensor.New([]float32{1, nan, 3, inf}, 2, 2), true},
		{tensor.New([]float32{1, inf, 3, nan}, 2, 2), true},
		{tensor.New([]float32{1, nan}, 1, 2), false},
	} {
		if err := requireFiniteAverages([]tensor.Tensor{c.averages}); (err != nil) != c.split {
			t.Errorf("%v gave %v", c.averages.Float32s(), err)
		}
	}
}
