//go:build unix

package worker_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// BenchmarkEcho measures what a call costs beside the model's own work.
func BenchmarkEcho(b *testing.B) {
	for _, c := range []struct {
		rows  int
		value tensor.Tensor
	}{
		{1, tensor.Scalar("I was charged twice")}, {64, tensor.Scalar("I was charged twice")}, {64, tensor.Zeros(tensor.FP32, 32, 384)},
	} {
		b.Run(fmt.Sprintf("%dx%s", c.rows, c.value), func(b *testing.B) {
			m := inRepository(b, `
class TritonPythonModel:
    def execute(self, requests):
        values = (pb.get_input_tensor_by_name(request, "text").as_numpy() for request in requests)
        return [pb.InferenceResponse([pb.Tensor("out", value)]) for value in values]
`, "max_batch_size: 64")
			m.Inputs[0].Type = c.value.Type()
			m.Outputs[0].Type = c.value.Type()
			plan := must(must(load(b, m)).Plan("main"))
			req := &dag.Request{Rows: slices.Repeat([]dag.Row{{Values: []tensor.Tensor{c.value}}}, c.rows)}
			b.ReportAllocs()
			for b.Loop() {
				must(plan.Run(b.Context(), req))
			}
		})
	}
}
