package client

import (
	"context"
	"sync"

	"github.com/tutti-gateway/tutti/kserve"
)

// A Stream carries requests to one server in order, and brings back the responses. One goroutine may send while
// another receives.
//
// Over gRPC the requests run concurrently, and a decoupled model may give any number of responses to each. Over HTTP
// they run one at a time, and a decoupled model refuses them.
type Stream struct {
	client *Client
	cancel context.CancelFunc
	inner  stream

	sending sync.Mutex // guards closed, and orders sends
	closed  bool       // CloseSend has been called
	end     error      // what Recv returns from now on
}

// stream is a Stream over one protocol.
type stream interface {
	send(*kserve.Request) error
	closeSend()
	// recv returns no response once the stream has ended.
	recv() (*kserve.Response, error)
}

// Stream opens a stream, which lasts until the context ends, Close is called or Recv returns no response.
func (c *Client) Stream(ctx context.Context) (*Stream, error) {
	if err := c.checkUsable(ctx); err != nil {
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
