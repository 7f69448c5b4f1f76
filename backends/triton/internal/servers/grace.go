package servers

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
)

// Triton 2.51 may crash if a gRPC call or stream is cancelled while it writes a response or ends the request.
// So a call whose caller has gone is not cancelled at once.
const (
	// grace is how long such a call gets to end by itself.
	grace = 250 * time.Millisecond
	// quietPeriod is the pause between responses in which a stream is cancelled after its grace.
	quietPeriod = 5 * time.Millisecond
	// maxStreamGrace is when a stream that never pauses is cancelled all the same.
	maxStreamGrace = time.Second
)

// received is what a call, or one Recv of a stream, returned.
type received struct {
	response *kserve.Response
	err      error
}

// inferWithGrace returns as soon as ctx ends, but lets the call go on for the grace.
// Over HTTP, that also saves the connection, which a cancellation closes.
func (s *server) inferWithGrace(ctx context.Context, sig *Signature, request *kserve.Request) (*kserve.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	detached, cancel := detach(ctx)
	done := make(chan received, 1)
	s.pool.servers.Go(func() {
		var result received
		defer func() { done <- result }()
		defer dag.Recover(&result.err)
		result.response, result.err = s.infer(detached, sig, request)
	})

	select {
	case result := <-done:
		cancel()
		return result.response, result.err
	case <-ctx.Done():
		s.Linger(func() {
			defer cancel()
			timer := time.AfterFunc(grace, cancel)
			defer timer.Stop()
			<-done
		})
		return nil, ctx.Err()
	}
}

// detach returns a context that is not cancelled with ctx, and whose deadline is later by the grace.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(context.WithoutCancel(ctx), deadline.Add(grace))
	}
	return context.WithCancel(context.WithoutCancel(ctx))
}

// drain discards what is left of a stream, and cancels the stream if that outlasts the grace.
func drain(responses <-chan received, cancel context.CancelFunc) {
	defer cancel()
	start := time.Now()
	timer := time.AfterFunc(grace, cancel)
	defer timer.Stop()
	for range responses {
		if elapsed := time.Since(start); elapsed > grace-quietPeriod && elapsed < maxStreamGrace {
			timer.Reset(quietPeriod)
		}
	}
}
