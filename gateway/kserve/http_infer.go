package kserve

import (
	"io"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// requestReader decodes the body of a route that runs a model. The inference has its model and its lease.
type requestReader func(*http.Request, *inference) (*wire.Request, error)

// infer returns the handler of a route that runs a model. The handler reads no body before it has admitted the caller
// and found the model.
func (d httpDoor) infer(read requestReader, reply func(*gin.Context, *inference) error) gin.HandlerFunc {
	return handle(func(c *gin.Context) error {
		lease, err := d.service.Hold(web.Caller(doorName, c))
		if err != nil {
			return err
		}
		defer lease.Release()
		m, err := catalogOf(lease).findReady(c.Param("model"), c.Param("version"))
		if err != nil {
			return err
		}

		// read and reply are called here, where the compiler knows them, so that inf and metered stay on the stack.
		inf := &inference{model: m, lease: lease}
		metered := *c.Request
		metered.Body = io.NopCloser(web.Metered(lease, c.Request.Body))
		request, err := read(&metered, inf)
		if err != nil {
			return bodyError(c.Request, err)
		}
		if err := reserveDecompressed(lease, c.Request, request.Inputs); err != nil {
			return err
		}

		request.Model = m.name
		request.Version = m.version
		inf.request = request
		return reply(c, inf)
	})
}

// reserveDecompressed counts the inputs of a compressed request against the service's limit on bytes. Reading the body
// has counted only its compressed size.
func reserveDecompressed(lease gateway.Lease, r *http.Request, inputs []wire.Tensor) error {
	if !isCompressed(r) {
		return nil
	}
	for _, in := range inputs {
		if err := lease.Reserve(in.Value.Size()); err != nil {
			return err
		}
	}
	return nil
}

func readInfer(r *http.Request, inf *inference) (*wire.Request, error) {
	describeRawInput := func() (string, tensor.Type, error) {
		config, err := inf.config(r.Context(), 1)
		if err != nil {
			return "", tensor.Type{}, err
		}
		return rawInput(config)
	}
	return v2codec.ReadRequest(r, inf.lease.Limits().BodyBytes, describeRawInput)
}

func replyInfer(c *gin.Context, inf *inference) error {
	response, err := inf.answer(c.Request.Context())
	if err != nil {
		return err
	}
	body, err := v2codec.ResponseBody(response)
	if err != nil {
		return err
	}
	body = body.Compress(v2codec.AcceptedEncoding(c.Request.Header))
	web.LimitWrite(c, body.Len())
	_ = body.Send(c.Writer) // it fails only for a caller who has left
	return nil
}
