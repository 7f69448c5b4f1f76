package servers

import (
	"context"
	"log/slog"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
)

const (
	// maxSharedBytes bounds the regions of one server together.
	maxSharedBytes = 1 << 30
	// regionIdleTimeout is how long an unused region is kept.
	regionIdleTimeout = time.Minute
	// refusalBackoff is how long a server that refused a region is not asked again.
	refusalBackoff = time.Minute
)

// regionPool keeps the shared memory regions of one server for reuse. A nil one has none to retire or free.
type regionPool struct {
	server *server

	mu        sync.Mutex
	idle      []region // from the longest unused
	retired   []region // not to be used, and not yet unregistered
	bytes     int      // of all regions, with those in use
	refusedAt time.Time
}

type region struct {
	*client.Region
	size     int // a power of two
	lastUsed time.Time
}

// acquire returns a region of at least size bytes. It reports false if size is 0, or no region can be had.
func (p *regionPool) acquire(ctx context.Context, size int) (region, bool) {
	if size == 0 {
		return region{}, false
	}
	size = 1 << bits.Len(uint(size-1))
	p.mu.Lock()
	for i, r := range slices.Backward(p.idle) { // the last used is the warmest, and the others can then expire
		if r.size == size {
			p.idle = slices.Delete(p.idle, i, i+1)
			p.mu.Unlock()
			return r, true
		}
	}
	if p.bytes+size > maxSharedBytes || time.Since(p.refusedAt) < refusalBackoff {
		p.mu.Unlock()
		return region{}, false
	}
	p.bytes += size
	p.mu.Unlock()

	created, err := p.create(ctx, size)
	if err == nil {
		return region{Region: created, size: size}, true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytes -= size
	if ctx.Err() == nil && kserve.CodeOf(err) != kserve.Unreachable {
		if p.refusedAt.IsZero() {
			slog.Warn("a Triton server gets no shared memory, so tensors travel in the messages",
				"pool", p.server.pool.Name(), "server", p.server.Name(), "cause", err)
		}
		p.refusedAt = time.Now()
	}
	return region{}, false
}

func (p *regionPool) create(ctx context.Context, size int) (*client.Region, error) {
	if gpu := p.server.pool.options.SharedGPU; gpu != nil {
		return p.server.client.NewCUDARegion(ctx, size, *gpu)
	}
	return p.server.client.NewRegion(ctx, size)
}

func (p *regionPool) release(r region, reusable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r.lastUsed = time.Now()
	if reusable {
		p.idle = append(p.idle, r)
	} else {
		p.retired = append(p.retired, r)
	}
}

func (p *regionPool) retireAll() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retired = append(p.retired, p.idle...)
	p.idle = nil
}

// freeUnused frees the regions that are retired or long unused. One that the server still uses is tried again later.
func (p *regionPool) freeUnused(ctx context.Context) {
	if p == nil {
		return
	}
	p.mu.Lock()
	for len(p.idle) > 0 && time.Since(p.idle[0].lastUsed) > regionIdleTimeout {
		p.retired = append(p.retired, p.idle[0])
		p.idle = p.idle[1:]
	}
	retired := p.retired
	p.retired = nil
	p.mu.Unlock()
	for _, r := range retired {
		var err error
		if r.Size() > 0 {
			err = r.Close(ctx)
		} else { // an earlier Close freed the memory, but failed to unregister it
			err = p.server.client.UnregisterSystemMemory(ctx, r.Name())
		}
		p.mu.Lock()
		if err == nil {
			p.bytes -= r.size
		} else {
			p.retired = append(p.retired, r)
		}
		p.mu.Unlock()
	}
}

// close frees every region, and waits only briefly for a server that does not answer.
func (p *regionPool) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	p.retireAll()
	p.freeUnused(ctx)
}
