package message

import (
	"context"
	"io"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

// Request is a message whose sender can be told to try again, so it is tried only once. Unless it was refused, a
// request holds a lease from before its body is read until it is released, as a request over HTTP does.
type Request struct {
	handler  *Handler
	in       Message
	lease    gateway.Lease
	ensemble string
	// refusal is the error that the request is answered with, without being run.
	refusal error
}

// Receive admits a message whose headers have arrived, and reads its body, counting both against the service's limits.
// What is left of a refused body stays unread. The caller must release the request.
func (h *Handler) Receive(caller gateway.Caller, in Message, headerBytes int, body *io.LimitedReader) (r *Request) {
	r = &Request{handler: h, in: in}
	defer dag.Recover(&r.refusal)
	r.lease, r.refusal = h.service.Admit(caller, h.Ensemble)
	if r.refusal != nil {
		return r
	}

	r.ensemble = r.lease.Plan.Name()
	r.refusal = r.readBody(headerBytes, body)
	if r.refusal != nil {
		r.lease.Release()
	}
	return r
}

func (r *Request) readBody(headerBytes int, body *io.LimitedReader) (err error) {
	defer dag.Recover(&err) // here, so that Receive releases the lease after a panic too

	if err := r.lease.Reserve(headerBytes); err != nil {
		return err
	}
	r.in.Body, err = web.ReadSized(nil, body, body.N, r.lease)
	return err
}

// Refuse returns a request that is answered with an error.
func (h *Handler) Refuse(in Message, err error) *Request {
	return &Request{handler: h, in: in, refusal: err}
}

// Refused reports whether the request was refused, in which case it holds no lease and has no body.
func (r *Request) Refused() bool { return r.refusal != nil }

// Answer runs the request, and returns the message to send back.
func (r *Request) Answer(ctx context.Context) Message {
	return r.handler.answerInSpan(ctx, r.in, r.run)
}

func (r *Request) run(ctx context.Context) (res result) {
	defer dag.Recover(&res.err)
	res = result{ensemble: r.ensemble, err: r.refusal}
	if r.Refused() {
		return res
	}
	res.err = r.lease.Decode(len(r.in.Body))
	if res.err != nil {
		return res
	}
	res.answer, res.err = r.handler.run(ctx, r.lease, r.in.Payload, 0)
	return res
}

// Release ends the request. It must be called exactly once.
func (r *Request) Release() {
	if !r.Refused() {
		r.lease.Release()
	}
}
