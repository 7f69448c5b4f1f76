package batch_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// BenchmarkRun measures the batcher alone, with a model that returns its input.
func BenchmarkRun(b *testing.B) {
	tokens := []batch.Axis{{Size: tensor.Variable, Name: "batch"}, {Size: tensor.Variable, Name: "tokens"}}
	tensors := []batch.Tensor{{Name: "ids", DType: tensor.Int64, Axes: tokens}}
	model := batch.Model{Inputs: tensors, Outputs: tensors}
	layout, _, err := model.Bind([]dag.Port{{Type: tensor.TypeOf(tensor.Int64, tensor.Variable)}}, true)
	if err != nil {
		b.Fatal(err)
	}
	identity := func(_ context.Context, call batch.Batch) ([]tensor.Tensor, error) { return call.Inputs, nil }
	for _, rows := range []int{1, 100} {
		b.Run(fmt.Sprintf("%d rows", rows), func(b *testing.B) {
			step := batch.New(batch.NewPool(1), layout, batch.Options{MaxRows: 16, MaxQueue: 4096}, identity)
			defer func() { _ = step.Close() }()
			one := dag.Row{Values: []tensor.Tensor{tensor.Vector(make([]int64, 8))}}
			req := &dag.Request{Rows: slices.Repeat([]dag.Row{one}, rows), Outputs: []bool{true}}
			for b.Loop() {
				if _, err := step.Run(b.Context(), req); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
