package repository_test

import (
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestTheRowsOfOneRequestDoNotFillAQueueAgainstIt(t *testing.T) {
	const tensors = `max_batch_size: 1 <input x FP32 [2]> <output y FP32 [2]> `
	const queue = `dynamic_batching { default_queue_policy { max_queue_size: 1 } }`
	config := open(t, files{
		"onnx/config.pbtxt":     tensors + queue,
		"onnx/1/model.onnx":     times(t, 2),
		"python/config.pbtxt":   tensors + queue,
		"python/1/model.py":     python(t, `return {"y": x}`),
		"ensemble/config.pbtxt": tensors + ensemble("python x<x y>y"),
		"ensemble/1/":           "",
	}.write(t, t.TempDir()))

	rows := dag.NewRows(16, 1)
	for _, row := range rows {
		row.Values[0] = tensor.New([]float32{1, 2}, 2)
	}
	for _, name := range []string{"onnx", "python", "ensemble"} {
		plan, err := config.Choose(name)
		if err != nil {
			t.Fatal(err)
		}
		for range 100 { // the order in which a request's calls start varies
			if _, err := plan.Run(t.Context(), &dag.Request{Rows: rows}); err != nil {
				t.Errorf("%s: %v", name, err)
				break
			}
		}
	}
}
