package servers

import (
	"context"
	"log/slog"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// leastShared is the size under which a tensor is quicker in the message.
	leastShared = 64 << 10
	// mostShared bounds the regions of one server.
	mostShared = 1 << 30
	// regionRest is how long an unused region is kept, and how long a server that refused one is not asked again.
	regionRest = time.Minute
	alignment  = 64
)

// regions is the shared memory of one server. A nil one has none.
type regions struct {
	server *server

	mu      sync.Mutex
	idle    []region
	retired []region // not to be used, and not yet unregistered
	bytes   int      // of all, with those in use
	refused time.Time
}

type region struct {
	*client.Region
	size int
	used time.Time
}

// infer sends large tensors through shared memory where it can.
func (s *server) infer(ctx context.Context, sig *Signature, request *kserve.Request) (*kserve.Response, error) {
	if s.regions == nil {
		return s.client.Infer(ctx, request)
	}
	inputs, outputs, total := spans(sig, request)
	r, ok := s.regions.lease(ctx, total)
	if !ok {
		return s.client.Infer(ctx, request)
	}
	response, err := s.inferIn(ctx, r, request, inputs, outputs)
	code := kserve.CodeOf(err)
	// The server has restarted, or another client has unregistered every region. It has not run the request.
	forgot := (code == kserve.Invalid || code == kserve.NotFound) && strings.Contains(err.Error(), "shared memory region")
	// A server that has not answered may still write to the region.
	s.regions.release(r, !forgot && (code == kserve.OK || code == kserve.Invalid || code == kserve.Internal))
	if forgot {
		s.regions.retireAll()
		return s.client.Infer(ctx, request)
	}
	return response, err
}

// spans returns the bytes of shared memory for each input and output, zero for one that stays in the message.
// An output has a span only if its size is known beforehand.
func spans(sig *Signature, request *kserve.Request) (inputs, outputs []int, total int) {
	span := func(size int) int {
		if size < leastShared {
			return 0
		}
		total += aligned(size)
		return size
	}
	rows := 0
	for _, in := range request.Inputs {
		inputs = append(inputs, span(kserve.RawSize(in.Value)))
		if in.Value.Rank() > 0 {
			rows = in.Value.Dim(0)
		}
	}
	for _, asked := range request.Outputs {
		size := 0
		if at := Index(sig.Outputs, asked.Name); at >= 0 && asked.Classes == 0 && !sig.Outputs[at].Type.AnyRank {
			t := sig.Outputs[at].Type
			shape := slices.Clone(t.Shape)
			if sig.Batched {
				shape[0] = rows
			}
			if count, err := tensor.Count(shape); err == nil && count <= mostShared {
				size = count * t.DType.Size()
			}
		}
		outputs = append(outputs, span(size))
	}
	return inputs, outputs, total
}

func aligned(size int) int { return (size + alignment - 1) / alignment * alignment }

func (s *server) inferIn(ctx context.Context, r region, request *kserve.Request, inputs, outputs []int) (*kserve.Response, error) {
	sent := *request
	offset := 0
	sent.Inputs = slices.Clone(request.Inputs)
	sent.Outputs = slices.Clone(request.Outputs)
	for i, size := range inputs {
		if in := &sent.Inputs[i]; size > 0 {
			shared, err := r.Input(in.Name, offset, in.Value)
			if err != nil {
				return nil, err
			}
			in.Value = shared.Value
			in.Shared = shared.Shared
			in.Binary = false
			offset = offset + aligned(size)
		}
	}
	for i, size := range outputs {
		if out := &sent.Outputs[i]; size > 0 {
			out.Shared = r.Output(out.Name, offset, size).Shared
			out.Binary = false
			offset = offset + aligned(size)
		}
	}
	response, err := s.client.Infer(ctx, &sent)
	if err != nil {
		return nil, err
	}
	for i := range response.Outputs {
		out := &response.Outputs[i]
		out.Value, err = r.Read(*out)
		if err != nil {
			return nil, err
		}
		out.Shared = nil
	}
	return response, nil
}

// lease returns a region of at least some size, if there is a use for one and one can be had.
func (rs *regions) lease(ctx context.Context, size int) (region, bool) {
	if size == 0 {
		return region{}, false
	}
	size = 1 << bits.Len(uint(size-1))
	rs.mu.Lock()
	for i, r := range slices.Backward(rs.idle) { // the last used is the warmest, and the others get to rest
		if r.size == size {
			rs.idle = slices.Delete(rs.idle, i, i+1)
			rs.mu.Unlock()
			return r, true
		}
	}
	if rs.bytes+size > mostShared || time.Since(rs.refused) < regionRest {
		rs.mu.Unlock()
		return region{}, false
	}
	rs.bytes += size
	rs.mu.Unlock()

	made, err := rs.create(ctx, size)
	if err == nil {
		return region{Region: made, size: size}, true
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.bytes -= size
	if ctx.Err() == nil && kserve.CodeOf(err) != kserve.Unreachable {
		if rs.refused.IsZero() {
			slog.Warn("a Triton server gets no shared memory, so tensors travel in the messages",
				"pool", rs.server.pool.Name(), "server", rs.server.name, "cause", err)
		}
		rs.refused = time.Now()
	}
	return region{}, false
}

func (rs *regions) create(ctx context.Context, size int) (*client.Region, error) {
	if gpu := rs.server.pool.options.SharedGPU; gpu != nil {
		return rs.server.client.NewCUDARegion(ctx, size, *gpu)
	}
	return rs.server.client.NewRegion(ctx, size)
}

func (rs *regions) release(r region, reusable bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r.used = time.Now()
	if reusable {
		rs.idle = append(rs.idle, r)
	} else {
		rs.retired = append(rs.retired, r)
	}
}

func (rs *regions) retireAll() {
	if rs == nil {
		return
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.retired = append(rs.retired, rs.idle...)
	rs.idle = nil
}

// tidy frees the regions that are retired or long unused. One that the server still works on is tried again later.
func (rs *regions) tidy(ctx context.Context) {
	if rs == nil {
		return
	}
	rs.mu.Lock()
	for len(rs.idle) > 0 && time.Since(rs.idle[0].used) > regionRest {
		rs.retired = append(rs.retired, rs.idle[0])
		rs.idle = rs.idle[1:]
	}
	retired := rs.retired
	rs.retired = nil
	rs.mu.Unlock()
	for _, r := range retired {
		var err error
		if r.Size() > 0 {
			err = r.Close(ctx)
		} else {
			err = rs.server.client.UnregisterSystemMemory(ctx, r.Name())
		}
		rs.mu.Lock()
		if err == nil {
			rs.bytes -= r.size
		} else {
			rs.retired = append(rs.retired, r)
		}
		rs.mu.Unlock()
	}
}

// close frees every region, and waits only briefly for a server that does not answer.
func (rs *regions) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	rs.retireAll()
	rs.tidy(ctx)
}
