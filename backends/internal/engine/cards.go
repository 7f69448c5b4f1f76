package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/tutti-gateway/tutti/backends/internal/engine/internal/library"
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
		return []Card{{g.DeviceID, g.MaxDeviceBytes}}
	}
	for _, id := range g.DeviceIDs {
		cards = append(cards, Card{id, g.MaxDeviceBytes})
	}
	return cards
}

// hasDriver is a variable so that tests can have the CPU stand in for a GPU.
var hasDriver = library.HasNVIDIADriver

// MayUseGPU reports whether a step with a device key can end up on a GPU of this machine.
func MayUseGPU(device string) bool {
	return asksForGPU(device) || device != "cpu" && hasDriver()
}

func asksForGPU(device string) bool { return device == "cuda" || device == "tensorrt" }

// Resolve returns the device and the precision of a built model, as far as they are known before it loads.
//
// Without a GPU, precision auto is fp32. A step keeps the result as its key, so that its cached answers are shared with
// those of the same arithmetic alone.
func Resolve(device, precision string) (_, _ string, err error) {
	switch {
	case precision == "int8" && asksForGPU(device): // CUDA has no kernel for those layers
		return device, precision, dag.KeyErrorf("precision", "int8 runs only on the CPU: use fp16 on a GPU")
	case precision == "int8":
		return "cpu", precision, nil
	case precision == "auto" && !MayUseGPU(device):
		return device, "fp32", nil
	}
	return device, precision, nil
}

// Replicas are the copies of a model: one on each of a step's GPUs, or one on the CPU.
type Replicas[M any] struct {
	// All does not change.
	All []M

	mu   sync.Mutex
	load []int
}

// OpenReplicas opens a model on each GPU that the keys name. open is given the device cpu, cuda or tensorrt.
//
// With the device auto, a GPU that does not work is left out, and the CPU takes over if none does. After an error, the
// caller closes the replicas that were opened.
func OpenReplicas[M any](ctx context.Context, rt *Runtime, device string, keys GPU, open func(string, Card) (M, error)) (*Replicas[M], error) {
	r := &Replicas[M]{}
	add := func(device string, card Card) error {
		m, err := open(device, card)
		if err == nil {
			r.All = append(r.All, m)
			r.load = append(r.load, 0)
		}
		return err
	}
	found, err := rt.library(ctx)
	if err != nil {
		return r, err
	}
	isAuto := cmp.Or(device, "auto") == "auto"
	if device == "cpu" || isAuto && !found.GPU {
		return r, add("cpu", Card{})
	}
	if isAuto {
		device = "cuda"
	}
	var faults []error
	for _, card := range keys.cards() {
		err := add(device, card)
		if err != nil && (!isAuto || ctx.Err() != nil) {
			return r, fmt.Errorf("device %s cannot run the model (device auto falls back to the CPU): %w", device, err)
		}
		faults = append(faults, err)
	}
	fault := errors.Join(faults...)
	if len(r.All) == 0 {
		slog.Warn("CUDA does not work, so the model runs on the CPU", "cause", fault)
		return r, add("cpu", Card{})
	}
	if fault != nil {
		slog.Warn("a GPU does not work, so the model runs on the others", "cause", fault)
	}
	return r, nil
}

// Pick returns the replica with the least work under way, and counts more work against it until done is called.
func (r *Replicas[M]) Pick(work int) (_ M, done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	least := slices.Index(r.load, slices.Min(r.load))
	r.load[least] += work
	return r.All[least], func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.load[least] -= work
	}
}
