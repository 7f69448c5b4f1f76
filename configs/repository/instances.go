package repository

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/internal/native/cuda"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// usualONNXInstances is the count of a group that gives none and does not ask for a GPU. If the group gets a GPU
// all the same, two calls at once keep the card busy.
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

// placeOnGPUs completes a group of KIND_AUTO or KIND_GPU.
func (m *Model) placeOnGPUs(group *pb.ModelInstanceGroup) {
	available := int32(countGPUs())
	if len(group.GetGpus()) == 0 {
		for id := range available {
			group.Gpus = append(group.Gpus, id)
		}
	}
	if group.GetKind() == pb.ModelInstanceGroup_KIND_GPU {
		return
	}
	gpus := group.GetGpus()
	isMissing := len(gpus) == 0 || slices.Max(gpus) >= available
	switch {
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

// instances returns how many instances the config asks for, and whether any may be on a GPU.
func (m *Model) instances() (count int, gpu bool) {
	for _, group := range m.Config.GetInstanceGroup() {
		count += int(group.GetCount()) * max(1, len(group.GetGpus()))
		gpu = gpu || group.GetKind() != pb.ModelInstanceGroup_KIND_CPU
	}
	return max(1, count), gpu
}

// gpus returns the GPUs that the config names, sorted.
func (m *Model) gpus() (ids []int32) {
	for _, group := range m.Config.GetInstanceGroup() {
		ids = append(ids, group.GetGpus()...)
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// precisionParameter is the one parameter of an ONNX model that tutti follows. Triton has none of that name.
const precisionParameter = "precision"

// onnxKeys returns the keys of the kind onnx that the config of an ONNX model stands for.
func (m *Model) onnxKeys() kindKeys {
	keys := kindKeys{"model": {m.absoluteFile()}}
	if precision, found := m.Config.GetParameters()[precisionParameter]; found {
		keys["precision"] = []string{precision.GetStringValue()}
	}
	count, mayUseGPU := m.instances()
	if !mayUseGPU {
		keys["device"] = []string{"cpu"}
	}

	gpus := m.gpus()
	// In Triton each instance on the CPU uses every core. Here only a lone one does, and several would have one each.
	// So a count is passed on only if it is 1, or is meant for a GPU.
	ownCountOnGPU := wantsGPU(m.Config) && count != usualONNXInstances*len(gpus)
	if count == 1 || wantsGPU(m.written) || ownCountOnGPU {
		cards := max(1, len(gpus))
		keys["instances"] = []string{strconv.Itoa((count + cards - 1) / cards)}
	}
	deviceKey := "device_id"
	if len(gpus) > 1 {
		deviceKey = "device_ids"
	}
	for _, id := range gpus {
		keys[deviceKey] = append(keys[deviceKey], strconv.Itoa(int(id)))
	}

	if m.batchesRequests() {
		keys["batch"] = []string{"true"}
		keys["max_batch_size"] = []string{strconv.Itoa(m.maxBatch())}
	}
	return keys
}
