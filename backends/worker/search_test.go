package worker_test

import (
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestBadRowsCostFewCalls(t *testing.T) {
	file := model(t, `
class TritonPythonModel:
    calls = 0

    def execute(self, requests):
        self.calls += 1
        x = requests[0].inputs()[0].as_numpy()
        if x.min() < 0:
            raise ValueError("a bad row")
        return [pb.InferenceResponse([pb.Tensor("calls", 0 * x + self.calls)])]
`)
	plan := dagtest.Open(t, `{version: 1, ensembles: {e: {inputs: {x: int64}, outputs: {calls: py.calls}, steps: [`+
		step(t, file, "max_batch_size: 64, input_types: {x: int64}, output_types: {calls: int64}")+`]}}}`, worker.Kind)
	req := &dag.Request{Partial: true}
	for _, x := range append(slices.Repeat([]int64{-1}, 128), 1) {
		req.Rows = append(req.Rows, dag.Row{Values: []tensor.Tensor{tensor.Scalar(x)}})
	}
	rows, err := plan.Run(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	if slices.ContainsFunc(rows[:128], func(row dag.Row) bool { return !retry.IsRefusal(row.Err) }) || rows[128].Err != nil {
		t.Fatalf("the rows are %v", rows)
	}

	req.Rows = req.Rows[128:]
	rows, err = plan.Run(t.Context(), req)
	if err != nil || rows[0].Err != nil || rows[0].Values[0].Int64s()[0] > 64 {
		t.Errorf("the model counts these calls: %v, %v", rows, err)
	}
}
