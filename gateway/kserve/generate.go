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

func readGenerate(r *http.Request, x *inference) (*wire.Request, error) {
	metadata, err := x.metadata(r.Context())
	if err != nil {
		return nil, err
	}
	return v2codec.ReadGenerate(r, x.lease.Limits().BodyBytes, metadata.GetInputs())
}

func generate(c *gin.Context, x *inference) error {
	response, err := x.only(c.Request.Context())
	if err != nil {
		return err
	}
	text, err := v2codec.Generated(response)
	if err == nil {
		web.Send(c, http.StatusOK, text, true)
	}
	return err
}

var errNotOne = invalidf("the model did not give exactly one response: use generate_stream")

// only is answer, for a decoupled model too if that happens to give one response.
func (x *inference) only(ctx context.Context) (response *wire.Response, _ error) {
	if !x.decoupled() {
		return x.answer(ctx)
	}
	keep := func(next *wire.Response) error {
		if response != nil {
			return errNotOne
		}
		response = next
		return nil
	}
	last, err := (&relay{inference: x, send: keep}).run(ctx)
	if last != nil {
		err = keep(last)
	}
	if errors.Is(err, errNotOne) || err == nil && response == nil {
		err = errNotOne
	}
	return response, err
}

// generateStream sends an event for each response. As in Triton, no event has a name and none marks the end.
func generateStream(c *gin.Context, x *inference) error {
	err := sendEvents(c, x)
	switch {
	case err != nil && c.Writer.Written():
		_ = web.Event(c, "", v2codec.ErrorJSON(refuse(c.Request.Context(), err).message)) // it fails only for a caller who has left
	case err != nil:
		return err
	case !c.Writer.Written():
		c.Data(http.StatusOK, "text/event-stream; charset=utf-8", nil)
	}
	return nil
}

func sendEvents(c *gin.Context, x *inference) (err error) {
	defer dag.Recover(&err) // here, so that a panic too ends in an event
	send := func(response *wire.Response) error {
		delete(response.Parameters, wire.FinalResponse)
		text, err := v2codec.Generated(response)
		if err != nil {
			return coded(err)
		}
		return web.Event(c, "", text)
	}
	last, err := (&relay{inference: x, send: send}).run(c.Request.Context())
	if last != nil {
		return send(last)
	}
	return err
}
