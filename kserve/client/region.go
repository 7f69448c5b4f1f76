package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/internal/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// A Region is system shared memory that is registered with a server on the same host, so that tensors need not pass
// through a socket. Each span of it serves one request at a time. After a call that was given up the server may still
// write to that call's spans, so do not use them again.
type Region struct {
	client *Client
	name   string

	unregistered atomic.Bool

	mu     sync.RWMutex // held for writing only to unmap
	memory []byte
}

// NewRegion makes a region and registers it. The server must run as the same user or as root, share this host's
// /dev/shm, and allow it: Triton does by default only before 2.68, and then with --allow-client-shm=true.
// It is Unsupported other than on Linux.
func (c *Client) NewRegion(ctx context.Context, size int) (*Region, error) {
	if size < 1 {
		return nil, invalidf("a region needs at least 1 byte, but got %d", size)
	}
	r := &Region{client: c, name: fmt.Sprintf("tutti-%d-%s", os.Getpid(), rand.Text()[:16])}
	var remove func()
	var err error
	if r.memory, remove, err = mapShared(r.name, size); err != nil {
		return nil, err
	}
	// Both sides hold the memory once it is registered. With no name, it cannot outlive them after a crash.
	defer remove()
	if err := c.RegisterSystemMemory(ctx, r.name, "/"+r.name, uint64(size)); err != nil {
		if code := kserve.CodeOf(err); code == kserve.Timeout || code == kserve.Canceled { // it may have gone through
			ctx, cancel := cleanup(ctx)
			defer cancel()
			_ = c.UnregisterSystemMemory(ctx, r.name)
		}
		_ = unmapShared(r.memory)
		return nil, err
	}
	return r, nil
}

// cleanup returns a context for tidying up after a failure, which must not hold up the caller for long.
func cleanup(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
}

// Name returns the name that the server knows the region by.
func (r *Region) Name() string { return r.name }

// Size returns the region's bytes, or 0 once it is closed.
func (r *Region) Size() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.memory)
}

// Close frees this side of the region and unregisters it. Triton 2.51 refuses that while a request uses the region, and
// for a moment after its response, so Close waits up to two seconds. If it fails, it may be called again.
func (r *Region) Close(ctx context.Context) error {
	r.mu.Lock()
	memory := r.memory
	r.memory = nil
	r.mu.Unlock()
	if memory != nil {
		if err := unmapShared(memory); err != nil {
			return err
		}
	}
	for pause := time.Millisecond; !r.unregistered.Load(); pause *= 2 {
		err := r.client.UnregisterSystemMemory(ctx, r.name)
		if err == nil {
			r.unregistered.Store(true)
			break
		}
		if pause > 1024*time.Millisecond || !strings.Contains(err.Error(), "currently in use") {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ended(ctx.Err())
		}
	}
	return nil
}

// span needs the lock held.
func (r *Region) span(name string, offset, size int) ([]byte, error) {
	if r.memory == nil {
		return nil, invalidf("the region is closed")
	}
	if offset < 0 || size < 0 || offset > len(r.memory) || size > len(r.memory)-offset {
		return nil, invalidf("tensor %.80q: %d bytes at offset %d do not fit a region of %d", name, size, offset, len(r.memory))
	}
	return r.memory[offset : offset+size], nil
}

// Input copies a value to an offset, where it takes kserve.RawSize bytes, and returns the input that refers to it.
// An empty value stays in the request, since a server refuses an empty span at a region's end.
func (r *Region) Input(name string, offset int, value tensor.Tensor) (kserve.Tensor, error) {
	if value.Len() == 0 {
		return kserve.Tensor{Name: name, Value: value}, nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	span, err := r.span(name, offset, kserve.RawSize(value))
	if err != nil {
		return kserve.Tensor{}, err
	}
	copy(span, v2codec.Raw(value))
	return kserve.Tensor{Name: name, Shared: &kserve.Shared{Region: r.name, Offset: offset, Size: len(span), Type: value.Type()}}, nil
}

// Output asks for an output to be written at an offset, where it may take up to size bytes.
func (r *Region) Output(name string, offset, size int) kserve.Output {
	return kserve.Output{Name: name, Shared: &kserve.Shared{Region: r.name, Offset: offset, Size: size}}
}

// Read returns a copy of an output that the server wrote to the region. One that came in the response is returned as
// it is.
func (r *Region) Read(out kserve.Tensor) (tensor.Tensor, error) {
	if out.Shared == nil {
		return out.Value, nil
	}
	if out.Shared.Region != r.name {
		return tensor.Tensor{}, invalidf("output %.80q is in another region", out.Name)
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	span, err := r.span(out.Name, out.Shared.Offset, out.Shared.Size)
	if err != nil {
		return tensor.Tensor{}, err
	}
	// The copy comes first, since the server could change the memory while it is checked.
	value, err := v2codec.ParseRaw(out.Shared.Type, bytes.Clone(span[:usedBytes(out.Shared.Type, span)]))
	if err != nil {
		return tensor.Tensor{}, badReply("output %.80q: %v", out.Name, err)
	}
	return value, nil
}

// usedBytes returns how much of a span a tensor takes, which a response does not say. It is all where that is too few.
func usedBytes(t tensor.Type, span []byte) int {
	count, _ := tensor.Count(t.Shape)
	if !t.DType.IsText() {
		return min(count*t.DType.Size(), len(span))
	}
	used := uint64(0)
	for ; count > 0 && used+4 <= uint64(len(span)); count-- {
		used += 4 + uint64(binary.LittleEndian.Uint32(span[used:]))
	}
	return int(min(used, uint64(len(span))))
}
