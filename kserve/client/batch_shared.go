package client

import (
	"context"
	"errors"
	"slices"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// Close frees the shared memory, if the batch has any.
func (b *Batch) Close(ctx context.Context) error {
	b.retire()
	var failures []error
	b.retired = slices.DeleteFunc(b.retired, func(r *Region) bool {
		err := r.Close(ctx)
		failures = append(failures, err)
		return err == nil
	})
	return errors.Join(failures...)
}

// retire stops using the region. Close frees it.
func (b *Batch) retire() {
	if b.region != nil {
		b.retired = append(b.retired, b.region)
		b.region = nil
	}
}

// moveToRegion lays out the requests' tensors in the region, one after another.
func (b *Batch) moveToRegion(ctx context.Context, requests []*kserve.Request) (err error) {
	outputSizes := make([]int, len(b.outputs))
	total := 0
	for i, out := range b.outputs {
		count, _ := tensor.Count(out.row.Shape) // 0 where an axis is variable
		outputSizes[i] = b.perRequest() * count * out.row.DType.Size()
		total += len(requests) * aligned(outputSizes[i])
	}
	for _, r := range requests {
		for _, in := range r.Inputs {
			total += aligned(kserve.RawSize(in.Value))
		}
	}
	if err := b.growRegion(ctx, total); err != nil {
		return err
	}

	offset := 0
	for _, r := range requests {
		for i, in := range r.Inputs {
			r.Inputs[i], err = b.region.Input(in.Name, offset, in.Value)
			if err != nil {
				return err
			}
			offset += aligned(kserve.RawSize(in.Value))
		}
		for i, size := range outputSizes {
			if size > 0 {
				r.Outputs[i] = b.region.Output(r.Outputs[i].Name, offset, size)
				offset += aligned(size)
			}
		}
	}
	return nil
}

// growRegion makes sure that the batch has a region of at least size bytes.
func (b *Batch) growRegion(ctx context.Context, size int) (err error) {
	if b.region != nil && b.region.Size() >= size {
		return nil
	}
	brief, cancel := cleanupContext(ctx)
	defer cancel()
	_ = b.Close(brief) // what stays registered is tried again the next time
	b.region, err = b.client.NewRegion(ctx, max(size+size/4, 4<<10))
	return err
}

// aligned rounds a size up to a multiple of 64.
func aligned(size int) int { return (size + 63) &^ 63 }
