package kserve

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/intake"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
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
		metered.Body = &intake.Body{ReadCloser: c.Request.Body, Meter: lease.Meter()}
		request, err := read(&metered, inf)
		if err != nil {
			return bodyError(c.Request, err)
		}

		request.Model = m.name
		request.Version = m.version
		inf.request = request
		return reply(c, inf)
	})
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
	encoding := v2codec.AcceptedEncoding(c.Request.Header)
	size, hasBinary := jsonSize(response)
	// The header of a reply with a binary output has the length of its JSON, so that must be made first.
	if size >= web.LongReply && !hasBinary {
		return sendLong(c, response, encoding)
	}

	if encoding != "" { // the compressed copy may be no smaller
		size += tensorBytes(response.Outputs)
	}
	if err := inf.lease.ChargeReply(c.Request.Context(), size*3/2); err != nil {
		return err
	}
	body, err := v2codec.ResponseBody(response)
	if err != nil {
		return err
	}
	body = body.Compress(encoding)
	web.LimitWrite(c, body.Len())
	_ = body.Send(c.Writer) // it fails only for a caller who has left
	return nil
}

func sendLong(c *gin.Context, response *wire.Response, encoding string) error {
	write, err := v2codec.ResponseWriter(response, encoding)
	if err != nil {
		return err
	}
	if encoding != "" {
		c.Header("Content-Encoding", encoding)
	}
	web.SendLong(c, write)
	return nil
}

// jsonSize returns about the bytes of a response's outputs that go in its JSON, and whether it has others.
func jsonSize(response *wire.Response) (bytes int, hasBinary bool) {
	for _, out := range response.Outputs {
		if out.Binary {
			hasBinary = true
		} else {
			bytes += tensorjson.EncodedSize(out.Value)
		}
	}
	return bytes, hasBinary
}
