package kserve

import (
	"context"
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
)

var errNotOneResponse = invalidf("the model did not give exactly one response: use generate_stream")

// readGenerate reads the body of the generate routes, whose fields are named after the model's inputs.
func readGenerate(r *http.Request, inf *inference) (*wire.Request, error) {
	metadata, err := inf.metadata(r.Context())
	if err != nil {
		return nil, err
	}
	return v2codec.ReadGenerate(r, inf.lease.Limits().BodyBytes, metadata.GetInputs())
}

func replyGenerate(c *gin.Context, inf *inference) error {
	response, err := inf.singleResponse(c.Request.Context())
	if err != nil {
		return err
	}
	size, _ := jsonSize(response)
	if err := inf.lease.ChargeReply(c.Request.Context(), size*3/2); err != nil {
		return err
	}
	text, err := v2codec.Generated(response)
	if err != nil {
		return err
	}
	web.Send(c, http.StatusOK, text, true)
	return nil
}

// singleResponse is like answer, but takes a decoupled model too, if that happens to give exactly one response.
func (inf *inference) singleResponse(ctx context.Context) (*wire.Response, error) {
	if !inf.decoupled() {
		return inf.answer(ctx)
	}

	var response *wire.Response
	keep := func(next *wire.Response) error {
		if response != nil {
			return errNotOneResponse
		}
		response = next
		return nil
	}
	err := inf.sendAll(ctx, keep)
	switch {
	case errors.Is(err, errNotOneResponse): // without what the plan has wrapped it in
		return nil, errNotOneResponse
	case err != nil:
		return nil, err
	case response == nil:
		return nil, errNotOneResponse
	}
	return response, nil
}

// sendAll runs the request, and sends every response, with no difference for the last.
func (inf *inference) sendAll(ctx context.Context, send func(*wire.Response) error) error {
	responses := &relay{inference: inf, send: send}
	last, err := responses.run(ctx)
	if last != nil {
		return send(last)
	}
	return err
}

// replyGenerateStream sends an event for each response. As in Triton, no event has a name and none marks the end.
func replyGenerateStream(c *gin.Context, inf *inference) error {
	err := sendEvents(c, inf)
	began := c.Writer.Written()
	switch {
	case err != nil && began: // the status has been sent, so the error goes in an event
		message := toStatus(c.Request.Context(), err).Message()
		_ = web.Event(c, "", v2codec.ErrorJSON(message)) // it fails only for a caller who has left
	case err != nil:
		return err
	case !began:
		c.Data(http.StatusOK, "text/event-stream; charset=utf-8", nil)
	}
	return nil
}

func sendEvents(c *gin.Context, inf *inference) (err error) {
	defer dag.Recover(&err) // here, so that a panic too ends in an event
	return inf.sendAll(c.Request.Context(), func(response *wire.Response) error {
		delete(response.Parameters, wire.FinalResponse)
		text, err := v2codec.Generated(response)
		if err != nil {
			return fromWireError(err)
		}
		return web.Event(c, "", text)
	})
}
