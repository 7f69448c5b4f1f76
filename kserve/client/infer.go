package client

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/kserve"
)

// Infer runs one inference. The memory of its tensors may be reused once it has succeeded. After a failure that
// memory may still be on its way out.
func (c *Client) Infer(ctx context.Context, r *kserve.Request) (response *kserve.Response, err error) {
	if err := checkModel(r.Model, r.Version); err != nil {
		return nil, err
	}
	retries := c.options.Retries
	servers := c.servers
	if inSequence(r) {
		retries = 0
		servers = servers[:1]
	} else if sharesOutputs(r) || slices.ContainsFunc(r.Inputs, func(t kserve.Tensor) bool { return t.Shared != nil }) {
		servers = servers[:1]
	}
	first := int((c.turn.Add(1) - 1) % uint64(len(servers)))
	for try := 0; ; try++ {
		err = c.attempt(ctx, func(ctx context.Context) (err error) {
			response, err = servers[(first+try)%len(servers)].infer(ctx, r)
			return err
		})
		if err == nil {
			break
		}
		if code := kserve.CodeOf(err); try == retries || code != kserve.Unreachable && code != kserve.NotReady && code != kserve.Overloaded {
			return nil, err
		}
		if rounds := (try + 1) / len(servers); (try+1)%len(servers) == 0 { // each has had its turn
			pause := 25 * time.Millisecond << min(rounds-1, 5)
			select {
			case <-time.After(pause + rand.N(pause)):
			case <-ctx.Done():
				return nil, ended(ctx.Err())
			}
		}
	}
	if response.ID != r.ID && response.ID != "" && r.ID != "" {
		return nil, badReply("it answers request %.80q, and not %.80q", response.ID, r.ID)
	}
	return response, nil
}

// inSequence follows Triton, where an id of 0 or "" is none.
func inSequence(r *kserve.Request) bool {
	id, given := r.Parameters[kserve.SequenceID]
	if text, ok := id.(string); ok || !given {
		return text != ""
	}
	return fmt.Sprint(id) != "0"
}

func sharesOutputs(r *kserve.Request) bool {
	return slices.ContainsFunc(r.Outputs, func(out kserve.Output) bool { return out.Shared != nil })
}

// detach returns a copy that later changes to the request's fields, lists, parameters and spans do not reach.
func detach(r *kserve.Request) *kserve.Request {
	own := *r
	own.Parameters = maps.Clone(r.Parameters)
	own.Inputs = slices.Clone(r.Inputs)
	own.Outputs = slices.Clone(r.Outputs)
	for i := range own.Inputs {
		in := &own.Inputs[i]
		in.Parameters = maps.Clone(in.Parameters)
		in.Shared = cloneSpan(in.Shared)
	}
	for i := range own.Outputs {
		out := &own.Outputs[i]
		out.Parameters = maps.Clone(out.Parameters)
		out.Shared = cloneSpan(out.Shared)
	}
	return &own
}

func cloneSpan(span *kserve.Shared) *kserve.Shared {
	if span == nil {
		return nil
	}
	own := *span
	own.Type.Shape = slices.Clone(span.Type.Shape)
	return &own
}

// A Call is an inference under way.
type Call struct {
	done chan struct{}
	answer
}

// InferAsync starts an inference and returns at once. The request may then be changed and used again.
func (c *Client) InferAsync(ctx context.Context, r *kserve.Request) *Call {
	call := &Call{done: make(chan struct{})}
	own := detach(r)
	go func() {
		defer close(call.done)
		call.response, call.err = c.Infer(ctx, own)
	}()
	return call
}

// Done returns a channel that is closed when the inference has ended.
func (c *Call) Done() <-chan struct{} { return c.done }

// Wait returns what Infer would have.
func (c *Call) Wait() (*kserve.Response, error) {
	<-c.done
	return c.response, c.err
}

// InferAll runs inferences up to 64 at a time, or one after another if any is in a sequence, and returns their
// responses in order. The first failure cancels the rest, and its error says which request it was.
func (c *Client) InferAll(ctx context.Context, requests ...*kserve.Request) ([]*kserve.Response, error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(64)
	if slices.ContainsFunc(requests, inSequence) {
		group.SetLimit(1)
	}
	responses := make([]*kserve.Response, len(requests))
	for i, r := range requests {
		group.Go(func() (err error) {
			responses[i], err = c.Infer(ctx, r)
			if err != nil {
				return fmt.Errorf("request %d: %w", i, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return responses, nil
}

// A Stream carries requests to one server in order, and brings back the responses. One goroutine may send while
// another receives.
//
// Over gRPC the requests run concurrently, and a decoupled model may give any number of responses to each. Over HTTP
// they run one at a time, and a decoupled model refuses them.
type Stream struct {
	client *Client
	cancel context.CancelFunc
	inner  stream

	sending sync.Mutex
	closed  bool
	end     error // what Recv returns from now on
}

type stream interface {
	send(*kserve.Request) error
	closeSend()
	// recv returns no response once the stream has ended.
	recv() (*kserve.Response, error)
}

// Stream opens a stream, which lasts until the context ends, Close is called or Recv returns no response.
func (c *Client) Stream(ctx context.Context) (*Stream, error) {
	if err := c.usable(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	inner, err := c.servers[0].stream(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	return &Stream{client: c, cancel: cancel, inner: inner}, nil
}

// Send queues a request, which may then be changed and used again. It blocks while too many wait.
func (s *Stream) Send(r *kserve.Request) error {
	if err := checkModel(r.Model, r.Version); err != nil {
		return err
	}
	if s.client.closed.Load() {
		return errClosed()
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	if s.closed {
		return invalidf("the stream takes no request after CloseSend")
	}
	return s.inner.send(r)
}

// CloseSend says that no more requests will come. Recv returns io.EOF after the last response.
func (s *Stream) CloseSend() {
	s.sending.Lock()
	defer s.sending.Unlock()
	if !s.closed {
		s.closed = true
		s.inner.closeSend()
	}
}

// Recv returns the next response. Where one request failed, it returns the error along with a response that has only
// that request's ID, and the stream goes on. An error with no response is the stream's end.
func (s *Stream) Recv() (*kserve.Response, error) {
	if s.end != nil {
		return nil, s.end
	}
	response, err := s.inner.recv()
	if response == nil {
		s.end = err
		s.cancel()
	}
	return response, err
}

// Close ends the stream, and cancels the requests that are still open.
func (s *Stream) Close() { s.cancel() }
