package message

import (
	"context"
	"io"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

// Request is a message whose sender can be told to try again, so it is tried once. Unless it was refused, it is under
// way from before its body is read until it is released, as a request over HTTP is.
type Request struct {
	desk     *Desk
	in       Message
	lease    gateway.Lease
	ensemble string
	refusal  error
}

// Receive admits a message whose headers, of some size, have come, and counts its body as that arrives.
// It leaves unread what it refuses. The request must be released.
func (d *Desk) Receive(caller gateway.Caller, in Message, headerBytes int, body *io.LimitedReader) (r *Request) {
	r = &Request{desk: d, in: in}
	defer dag.Recover(&r.refusal)
	r.lease, r.refusal = d.service.Admit(caller, d.Ensemble)
	if r.refusal != nil {
		return r
	}
	r.ensemble = r.lease.Plan.Name()
	r.refusal = r.lease.Reserve(headerBytes)
	if r.refusal == nil {
		r.in.Body, r.refusal = web.ReadSized(nil, body, body.N, r.lease)
	}
	if r.refusal != nil {
		r.lease.Release()
	}
	return r
}

// Decline returns a request that is answered with an error.
func (d *Desk) Decline(in Message, err error) *Request {
	return &Request{desk: d, in: in, refusal: err}
}

// Refused reports whether the request holds no place, and has no body.
func (r *Request) Refused() bool { return r.refusal != nil }

// Answer runs the request.
func (r *Request) Answer(ctx context.Context) Message {
	return r.desk.traced(ctx, r.in, func(ctx context.Context) (a attempt) {
		defer dag.Recover(&a.err)
		a.ensemble = r.ensemble
		a.err = r.refusal
		if a.err == nil {
			a.answer, a.err = r.desk.run(ctx, r.lease, r.in.Payload, 0)
		}
		return a
	})
}

// Release ends the request. It must be called once.
func (r *Request) Release() {
	if !r.Refused() {
		r.lease.Release()
	}
}
