package repository

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/native/cuda"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

func TestInstancesArePlacedOnGPUsAsTritonPlacesThem(t *testing.T) {
	t.Cleanup(func() { countGPUs = cuda.Count })
	for _, c := range []struct {
		gpus            int
		backend, groups string
		want            string
	}{
		{0, "python", "", "1 KIND_CPU []"},
		{2, "python", "", "1 KIND_GPU [0 1]"},
		{2, "python", "instance_group { count: 3 kind: KIND_GPU }", "3 KIND_GPU [0 1]"},
		{2, "python", "instance_group { gpus: 1 }", "1 KIND_GPU [1]"},
		{2, "python", "instance_group { gpus: [1, 2] }", "1 KIND_CPU []"},
		{2, "python", "instance_group { kind: KIND_CPU }", "1 KIND_CPU []"},
		{2, "python", "instance_group { kind: KIND_MODEL }", "1 KIND_MODEL []"},
		{0, "onnxruntime", "", "2 KIND_AUTO [] map[]"},
		{1, "onnxruntime", "", "2 KIND_GPU [0] map[device_id:[0]]"},
		{2, "onnxruntime", "", "2 KIND_GPU [0 1] map[device_ids:[0 1]]"},
		{2, "onnxruntime", "instance_group { count: 3 }", "3 KIND_GPU [0 1] map[device_ids:[0 1] instances:[3]]"},
		{3, "onnxruntime", "instance_group { kind: KIND_GPU gpus: [2, 0] }", "1 KIND_GPU [2 0] map[device_ids:[0 2] instances:[1]]"},
		{2, "onnxruntime", "instance_group { kind: KIND_CPU }", "2 KIND_CPU [] map[device:[cpu]]"},
		{0, "onnxruntime", `parameters { key: "precision" value { string_value: "fp32" } }`, "2 KIND_AUTO [] map[precision:[fp32]]"},
	} {
		countGPUs = func() int { return c.gpus }
		m := &Model{folder: &folder{written: &pb.ModelConfig{}}}
		if err := prototext.Unmarshal(fmt.Appendf(nil, "backend: %q %s", c.backend, c.groups), m.written); err != nil {
			t.Fatal(err)
		}
		m.Config = proto.CloneOf(m.written)
		m.placeInstances()
		group := m.Config.GetInstanceGroup()[0]
		got := fmt.Sprint(group.GetCount(), " ", group.GetKind(), " ", group.GetGpus())
		if c.backend == onnxBackend {
			keys := m.onnxKeys()
			delete(keys, "model")
			got += fmt.Sprint(" ", keys)
		}
		if got != c.want {
			t.Errorf("%s with %q on %d GPUs: got %s, want %s", c.backend, c.groups, c.gpus, got, c.want)
		}
	}
}
