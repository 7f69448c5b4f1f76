package kserve

import (
	"io"
	"net/http"

	"github.com/gin-gonic/gin"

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

		inf := &inference{model: m, lease: lease}
		if err := inf.readHTTP(c.Request, read); err != nil {
			return err
		}
		return reply(c, inf)
	})
}

// readHTTP sets the inference's request from a body, and counts that body against the service's limit on bytes.
func (inf *inference) readHTTP(r *http.Request, read requestReader) error {
	metered := *r
	metered.Body = io.NopCloser(web.Metered(inf.lease, r.Body))
	request, err := read(&metered, inf)
	if err != nil {
		return bodyError(r, err)
	}
	if isCompressed(r) { // only the compressed bytes have been counted, and the tensors take more
		for _, in := range request.Inputs {
			if err := inf.lease.Reserve(in.Value.Size()); err != nil {
				return err
			}
		}
	}

	request.Model = inf.name
	request.Version = inf.version
	inf.request = request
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
