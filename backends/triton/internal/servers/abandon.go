package servers

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
)

// Triton 2.51 may crash if a gRPC call or stream is cancelled while it writes a response or ends the request. So one
// that nobody waits for gets some grace to end by itself. A stream is then cancelled in a lull, or else at the latest moment.
const grace, lull, latest = 250 * time.Millisecond, 5 * time.Millisecond, time.Second

// received is what a call, or one Recv of a stream, returned.
type received struct {
	response *kserve.Response
	err      error
}

// inferWithGrace is infer, which goes on for a while after ctx has ended and the caller has its error.
// Over HTTP, that saves the connection, which a cancellation closes.
func (s *server) inferWithGrace(ctx context.Context, sig *Signature, request *kserve.Request) (*kserve.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	own, cancel := outlast(ctx)
	done := make(chan received, 1)
	s.pool.watchers.Go(func() {
		var r received
		defer func() { done <- r }()
		defer dag.Recover(&r.err)
		r.response, r.err = s.infer(own, sig, request)
	})
	select {
	case r := <-done:
		cancel()
		return r.response, r.err
	case <-ctx.Done():
	}
	s.linger(func() {
		defer cancel()
		defer time.AfterFunc(grace, cancel).Stop()
		<-done
	})
	return nil, ctx.Err()
}

// linger ends a call whose caller has gone. It is part of the server's load until then, so the connection stays open.
func (s *server) linger(end func()) {
	s.load.Add(1)
	s.pool.watchers.Go(func() {
		defer s.load.Add(-1)
		end()
	})
}

// outlast returns a context that does not end with another, and whose deadline is later by the grace.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(context.WithoutCancel(ctx), deadline.Add(grace))
	}
	return context.WithCancel(context.WithoutCancel(ctx))
}

// drain discards what is left of a stream, and cancels it if that takes long.
func drain(all <-chan received, cancel context.CancelFunc) {
	defer cancel()
	start := time.Now()
	timer := time.AfterFunc(grace, cancel)
	defer timer.Stop()
	for range all {
		if since := time.Since(start); since > grace-lull && since < latest {
			timer.Reset(lull)
		}
	}
}
