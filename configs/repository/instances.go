package repository

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/internal/native/cuda"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// usualONNXInstances is the count of a group that gives none and does not ask for a GPU. On a GPU that it gets all the
// same, two calls at once keep the card busy.
const usualONNXInstances = 2

// countGPUs is a variable so that tests can have GPUs.
var countGPUs = cuda.Count

// placeInstances completes the instance groups as Triton does. A group that names no kind gets an instance on each GPU,
// or on each that it lists, and the CPU if the machine lacks those.
func (m *Model) placeInstances() {
	c := m.Config
	if len(c.GetInstanceGroup()) == 0 {
		c.InstanceGroup = []*pb.ModelInstanceGroup{{Name: m.Name}}
	}
	for i, group := range c.GetInstanceGroup() {
		group.Name = cmp.Or(group.GetName(), fmt.Sprintf("%s_%d", m.Name, i))
		count := int32(1)
		if c.GetBackend() == onnxBackend && !asksForGPU(group) {
			count = usualONNXInstances
		}
		group.Count = cmp.Or(group.GetCount(), count)
		if kind := group.GetKind(); kind == pb.ModelInstanceGroup_KIND_AUTO || kind == pb.ModelInstanceGroup_KIND_GPU {
			m.placeOnGPUs(group)
		}
	}
}

func (m *Model) placeOnGPUs(group *pb.ModelInstanceGroup) {
	count := int32(countGPUs())
	if len(group.GetGpus()) == 0 {
		for id := range count {
			group.Gpus = append(group.Gpus, id)
		}
	}
	gpus := group.GetGpus()
	switch isMissing := len(gpus) == 0 || slices.Max(gpus) >= count; {
	case group.GetKind() == pb.ModelInstanceGroup_KIND_GPU:
	case isMissing && m.Config.GetBackend() == pythonBackend:
		group.Kind = pb.ModelInstanceGroup_KIND_CPU
		group.Gpus = nil
	case len(gpus) > 0: // an ONNX model finds out by itself which of them work
		group.Kind = pb.ModelInstanceGroup_KIND_GPU
	}
}

func asksForGPU(group *pb.ModelInstanceGroup) bool {
	return group.GetKind() == pb.ModelInstanceGroup_KIND_GPU || len(group.GetGpus()) > 0
}

func wantsGPU(config *pb.ModelConfig) bool {
	return slices.ContainsFunc(config.GetInstanceGroup(), asksForGPU)
}

// instances returns how many the config asks for, and whether any may be on a GPU.
func (m *Model) instances() (count int, gpu bool) {
	for _, group := range m.Config.GetInstanceGroup() {
		count += int(group.GetCount()) * max(1, len(group.GetGpus()))
		gpu = gpu || group.GetKind() != pb.ModelInstanceGroup_KIND_CPU
	}
	return max(1, count), gpu
}

// gpus returns those that the config names, sorted.
func (m *Model) gpus() (ids []int32) {
	for _, group := range m.Config.GetInstanceGroup() {
		ids = append(ids, group.GetGpus()...)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}
