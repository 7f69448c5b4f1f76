package engine

import (
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/engine/library"
	"github.com/tutti-gateway/tutti/dag"
)

// GPU has the keys that all kinds of local model share for a GPU. On the CPU they have no effect.
type GPU struct {
	DeviceID       int   `key:"device_id" min:"0" max:"1023" doc:"Which GPU, counted from 0 among those that CUDA_VISIBLE_DEVICES shows."`
	DeviceIDs      []int `key:"device_ids" min:"0" max:"1023" doc:"Several GPUs, in place of device_id. Each holds a copy of the model, and work goes to the least busy."`
	MaxDeviceBytes int   `key:"max_device_bytes" min:"1048576" doc:"The most memory on each GPU for the model's weights and tensors. A batch that needs more is split. Left out, there is no limit."`
}

// A Card is one GPU, and the most bytes that a model may take of it. Zero bytes is no limit.
type Card struct {
	ID, MaxBytes int
}

// CheckCards refuses keys that contradict each other.
func (g GPU) CheckCards() error {
	if g.DeviceID != 0 && len(g.DeviceIDs) > 0 {
		return dag.KeyErrorf("device_ids", "give device_id or device_ids, and not both")
	}
	for i, id := range g.DeviceIDs {
		if slices.Contains(g.DeviceIDs[:i], id) {
			return dag.KeyErrorf("device_ids", "GPU %d is listed twice", id)
		}
	}
	return nil
}

func (g GPU) cards() (cards []Card) {
	if len(g.DeviceIDs) == 0 {
		return []Card{{ID: g.DeviceID, MaxBytes: g.MaxDeviceBytes}}
	}
	for _, id := range g.DeviceIDs {
		cards = append(cards, Card{ID: id, MaxBytes: g.MaxDeviceBytes})
	}
	return cards
}

// hasDriver is a variable so that tests can have the CPU stand in for a GPU.
var hasDriver = library.HasNVIDIADriver

// MayUseGPU reports whether a step with a device key can end up on a GPU of this machine.
func MayUseGPU(device string) bool {
	if device == "cpu" {
		return false
	}
	return asksForGPU(device) || hasDriver()
}

func asksForGPU(device string) bool { return device == "cuda" || device == "tensorrt" }
