package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
)

// Replicas are the copies of a model: one on each of a step's GPUs, or one on the CPU.
type Replicas[M any] struct {
	// All does not change once the replicas are open.
	All []M

	mu   sync.Mutex
	load []int // the work under way on each
}

// OpenReplicas opens a model on each GPU that the keys name. open is given the device cpu, cuda or tensorrt.
//
// With the device auto, a GPU that does not work is left out, and the CPU takes over if none does. After an error, the
// caller closes the replicas that were opened.
func OpenReplicas[M any](
	ctx context.Context, rt *Runtime, device string, keys GPU, open func(string, Card) (M, error),
) (*Replicas[M], error) {
	r := &Replicas[M]{}
	found, err := rt.LoadLibrary(ctx)
	if err != nil {
		return r, err
	}
	isAuto := cmp.Or(device, "auto") == "auto"
	if isAuto {
		device = "cpu"
		if found.GPU {
			device = "cuda"
		}
	}
	if device == "cpu" {
		return r, r.add(open("cpu", Card{}))
	}

	var faults []error
	for _, card := range keys.cards() {
		err := r.add(open(device, card))
		mayFallBack := isAuto && ctx.Err() == nil
		if err != nil && !mayFallBack {
			return r, fmt.Errorf("device %s cannot run the model (device auto falls back to the CPU): %w", device, err)
		}
		faults = append(faults, err)
	}
	fault := errors.Join(faults...)
	if len(r.All) == 0 {
		slog.Warn("CUDA does not work, so the model runs on the CPU", "cause", fault)
		return r, r.add(open("cpu", Card{}))
	}
	if fault != nil {
		slog.Warn("a GPU does not work, so the model runs on the others", "cause", fault)
	}
	return r, nil
}

// add keeps a replica unless it failed to open, and passes on the error.
func (r *Replicas[M]) add(replica M, err error) error {
	if err != nil {
		return err
	}
	r.All = append(r.All, replica)
	r.load = append(r.load, 0)
	return nil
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
