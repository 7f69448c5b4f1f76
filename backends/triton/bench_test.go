package triton_test

import (
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

// BenchmarkImage sends 4.9 MB through the step and back, with no door before it.
func BenchmarkImage(b *testing.B) {
	pool := `servers: "grpc://` + testenv.Triton(b, testenv.TritonModels(), testenv.Load("image")...).GRPC + `", shared_memory: `
	request := &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{tensor.Zeros(tensor.FP32, 3, 640, 640)}}}}
	for _, way := range [][2]string{{"inline", "false"}, {"shared", "true"}} {
		plan := dagtest.Open(b, config(pool+way[1], `image: "fp32[3,640,640]"`, "model: image", "same: m.same"), kinds...)
		b.Run(way[0], func(b *testing.B) {
			for b.Loop() {
				if _, err := plan.Run(b.Context(), request); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
