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

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/native/cuda"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// A Region is shared memory, of the system or of a GPU, that is registered with a server on the same host, so that
// tensors need not pass through a socket. Each span of it serves one request at a time. After a call that was given up
// the server may still write to that call's spans, so do not use them again.
type Region struct {
	client *Client
	name   string
	onGPU  bool

	unregistered atomic.Bool

	mu     sync.RWMutex // held for writing only to free the memory
	memory sharedMemory // nil once it is freed
	size   int
}

// sharedMemory is the memory of a region. Its methods are given only spans that lie within it, and Read returns a copy.
type sharedMemory interface {
	Write(offset int, data []byte) error
	Read(offset, size int) ([]byte, error)
	Free() error
}

// mapping is system shared memory.
type mapping []byte

func (m mapping) Write(offset int, data []byte) error {
	copy(m[offset:], data)
	return nil
}

func (m mapping) Read(offset, size int) ([]byte, error) { return bytes.Clone(m[offset:][:size]), nil }

func (m mapping) Free() error { return unmapShared(m) }

// NewRegion makes a region and registers it. The server must run as the same user or as root, share this host's
// /dev/shm, and allow it: Triton does by default only before 2.68, and then with --allow-client-shm=true.
// Other than on Linux, the error is Unsupported.
func (c *Client) NewRegion(ctx context.Context, size int) (*Region, error) {
	r, err := c.newRegion(size)
	if err != nil {
		return nil, err
	}
	memory, key, remove, err := mapShared(size)
	if err != nil {
		return nil, err
	}
	// Both sides hold the memory once it is registered. Once its name is removed, it cannot outlive them after a crash.
	defer remove()
	r.memory = mapping(memory)
	return r.finishRegistration(ctx, c.RegisterSystemMemory(ctx, r.name, key, uint64(size)))
}

// NewCUDARegion makes a region in the memory of a GPU and registers it. The server must share this host's IPC namespace,
// and know that GPU by the same number. The error is Unsupported without NVIDIA's driver, or without cgo.
func (c *Client) NewCUDARegion(ctx context.Context, size, device int) (*Region, error) {
	r, err := c.newRegion(size)
	if err != nil {
		return nil, err
	}
	card, err := cuda.Open(device)
	if err != nil {
		return nil, kserve.Errorf(kserve.Unsupported, "GPU %d cannot be used: %v", device, err)
	}
	memory, err := card.Share(size)
	if err != nil {
		return nil, kserve.Errorf(kserve.TooLarge, "GPU %d cannot share %d bytes: %v", device, size, err)
	}
	r.memory = memory
	r.onGPU = true
	return r.finishRegistration(ctx, c.RegisterCUDAMemory(ctx, r.name, memory.Handle[:], device, uint64(size)))
}

func (c *Client) newRegion(size int) (*Region, error) {
	if size < 1 {
		return nil, invalidf("a region needs at least 1 byte, but got %d", size)
	}
	return &Region{client: c, name: fmt.Sprintf("tutti-%d-%s", os.Getpid(), rand.Text()[:16]), size: size}, nil
}

// finishRegistration returns a new region or, if registering it gave an error, frees it.
func (r *Region) finishRegistration(ctx context.Context, err error) (*Region, error) {
	if err == nil {
		return r, nil
	}
	if code := kserve.CodeOf(err); code == kserve.Timeout || code == kserve.Canceled { // the server may have registered it
		ctx, cancel := cleanupContext(ctx)
		defer cancel()
		_ = r.unregister(ctx)
	}
	_ = r.free()
	return nil, err
}

func (r *Region) unregister(ctx context.Context) error {
	if r.onGPU {
		return r.client.UnregisterCUDAMemory(ctx, r.name)
	}
	return r.client.UnregisterSystemMemory(ctx, r.name)
}

func (r *Region) free() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	memory := r.memory
	r.memory = nil
	r.size = 0
	if memory == nil {
		return nil
	}
	return memory.Free()
}

// cleanupContext returns a context for tidying up after a failure, which must not hold up the caller for long.
func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
}

// Name returns the name that the server knows the region by.
func (r *Region) Name() string { return r.name }

// Size returns the region's bytes, or 0 once it is closed.
func (r *Region) Size() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.size
}

// Close frees this side of the region and unregisters it. Triton 2.51 refuses that while a request uses the region, and
// for a moment after its response, so Close waits up to two seconds. If it fails, it may be called again.
func (r *Region) Close(ctx context.Context) error {
	if !r.onGPU { // a GPU's memory must outlive the server's use of it
		if err := r.free(); err != nil {
			return err
		}
	}
	for pause := time.Millisecond; !r.unregistered.Load(); pause *= 2 {
		err := r.unregister(ctx)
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
			return contextError(ctx.Err())
		}
	}
	return r.free()
}

// checkSpan refuses a span that is not within the region. The caller holds r.mu.
func (r *Region) checkSpan(name string, offset, size int) error {
	if r.memory == nil {
		return invalidf("the region is closed")
	}
	if offset < 0 || size < 0 || offset > r.size || size > r.size-offset {
		return invalidf("tensor %.80q: %d bytes at offset %d do not fit a region of %d", name, size, offset, r.size)
	}
	return nil
}

// Input copies a value to an offset, where it takes kserve.RawSize bytes, and returns the input that refers to it.
// An empty value stays in the request, since a server refuses an empty span at a region's end.
func (r *Region) Input(name string, offset int, value tensor.Tensor) (kserve.Tensor, error) {
	if value.Len() == 0 {
		return kserve.Tensor{Name: name, Value: value}, nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	size := kserve.RawSize(value)
	if err := r.checkSpan(name, offset, size); err != nil {
		return kserve.Tensor{}, err
	}
	if err := r.memory.Write(offset, v2codec.Raw(value)); err != nil {
		return kserve.Tensor{}, err
	}
	return kserve.Tensor{Name: name, Shared: &kserve.Shared{Region: r.name, Offset: offset, Size: size, Type: value.Type()}}, nil
}

// Output asks for an output to be written at an offset, where it may take up to size bytes.
func (r *Region) Output(name string, offset, size int) kserve.Output {
	return kserve.Output{Name: name, Shared: &kserve.Shared{Region: r.name, Offset: offset, Size: size}}
}

// Read returns a copy of an output that the server wrote to the region. An output that came in the response is
// returned as it is.
func (r *Region) Read(out kserve.Tensor) (tensor.Tensor, error) {
	if out.Shared == nil {
		return out.Value, nil
	}
	if out.Shared.Region != r.name {
		return tensor.Tensor{}, invalidf("output %.80q is in another region", out.Name)
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	if err := r.checkSpan(out.Name, out.Shared.Offset, out.Shared.Size); err != nil {
		return tensor.Tensor{}, err
	}
	// The copy comes first, since the server could change the memory while it is checked.
	data, err := r.readUsed(out.Shared)
	if err != nil {
		return tensor.Tensor{}, err
	}
	value, err := v2codec.ParseRaw(out.Shared.Type, data)
	if err != nil {
		return tensor.Tensor{}, badReply("output %.80q: %v", out.Name, err)
	}
	return value, nil
}

// readUsed copies as much of a span as its tensor takes, which a response does not say.
// If the span is too short for the tensor, it copies the whole span.
func (r *Region) readUsed(span *kserve.Shared) ([]byte, error) {
	count, _ := tensor.Count(span.Type.Shape)
	if !span.Type.DType.IsText() {
		return r.memory.Read(span.Offset, min(count*span.Type.DType.Size(), span.Size))
	}
	data, err := r.memory.Read(span.Offset, span.Size)
	used := uint64(0)
	for ; count > 0 && used+4 <= uint64(len(data)); count-- {
		used += 4 + uint64(binary.LittleEndian.Uint32(data[used:]))
	}
	return data[:min(used, uint64(len(data)))], err
}
