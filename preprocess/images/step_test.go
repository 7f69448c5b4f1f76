package images

import (
	"context"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestOneCallMakesOnlySoMuch(t *testing.T) {
	req := dag.Request{Outputs: []bool{true}}
	for _, size := range []int64{pixels.MaxCallBytes / 2, pixels.MaxCallBytes / 2, pixels.MaxCallBytes / 2, 1000} {
		req.Rows = append(req.Rows, dag.Row{Values: []tensor.Tensor{tensor.Scalar(size)}})
	}
	rows, err := jobStep(func(in []tensor.Tensor) (job, error) {
		return job{int(in[0].Int64s()[0]), func(context.Context, []tensor.Tensor) error { return nil }}, nil
	}).Run(t.Context(), &req)
	if err != nil || rows[1].Err != nil || dag.CodeOf(rows[2].Err) != dag.TooLarge || rows[3].Err != nil {
		t.Errorf("got %v, %v", rows, err)
	}
}
