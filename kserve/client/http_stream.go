package client

import (
	"context"
	"io"

	"github.com/tutti-gateway/tutti/kserve"
)

// An httpStream makes one call after another, which keeps their order as a gRPC stream does.
type httpStream struct {
	ctx      context.Context
	requests chan *kserve.Request
	answers  chan answer
}

type answer struct {
	response *kserve.Response
	err      error
}

// streamDepth is how many requests, and how many responses, may wait in an HTTP stream.
const streamDepth = 1024

func (h *httpTransport) stream(ctx context.Context) (stream, error) {
	s := &httpStream{
		ctx:      ctx,
		requests: make(chan *kserve.Request, streamDepth),
		answers:  make(chan answer, streamDepth),
	}
	go s.run(h)
	return s, nil
}

// run answers the requests in order, until the stream ends.
func (s *httpStream) run(h *httpTransport) {
	defer close(s.answers)
	for {
		next := answer{err: io.EOF}
		select {
		case r, open := <-s.requests:
			if open {
				next = s.infer(h, r)
			}
		case <-s.ctx.Done():
			return
		}
		select {
		case s.answers <- next:
		case <-s.ctx.Done():
			return
		}
		if next.response == nil {
			return
		}
	}
}

// infer runs one request. An answer with no response ends the stream, as a lost connection must: the requests after
// it would skip one.
func (s *httpStream) infer(h *httpTransport, r *kserve.Request) answer {
	response, err := h.infer(s.ctx, r)
	if err != nil && kserve.CodeOf(err) != kserve.Unreachable && s.ctx.Err() == nil {
		response = &kserve.Response{Model: r.Model, ID: r.ID}
	}
	return answer{response: response, err: err}
}

func (s *httpStream) send(r *kserve.Request) error {
	if s.ctx.Err() != nil {
		return contextError(s.ctx.Err())
	}
	select {
	case s.requests <- cloneRequest(r):
		return nil
	case <-s.ctx.Done():
		return contextError(s.ctx.Err())
	}
}

func (s *httpStream) closeSend() { close(s.requests) }

func (s *httpStream) recv() (*kserve.Response, error) {
	next, open := <-s.answers
	if !open {
		return nil, contextError(s.ctx.Err())
	}
	return next.response, next.err
}
