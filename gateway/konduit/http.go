package konduit

import (
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

// Middleware is for rest.New. It answers POST /predict as Konduit does, and the config's custom endpoints
// and static content. They go before the router's own routes, since a config may give them any path.
// With a nil server, as a config of another format has, it does nothing.
func Middleware(service *gateway.Service, server *konduitfile.Server, registry Registry) gin.HandlerFunc {
	if server == nil {
		return func(*gin.Context) {}
	}
	custom := newEndpoints(service, server.CustomEndpoints, registry)
	static := newFolder(service, server)
	answerPredict := web.HandleWith(func(c *gin.Context) error { return predict(c, service) }, fail)
	return func(c *gin.Context) {
		if c.Request.Method == http.MethodPost && strings.TrimSuffix(c.Request.URL.Path, "/") == "/predict" {
			answerPredict(c)
		} else if !custom.serve(c) && !static.serve(c) {
			return
		}
		c.Abort()
	}
}

// refusal is an error with one of Konduit's codes. Any other is a PIPELINE_PROCESSING_ERROR.
type refusal struct {
	error
	code string
}

func (r refusal) Unwrap() error { return r.error }

const parsingError = "DATA_PARSING_ERROR"

func badHeader(code, format string, args ...any) error {
	return refusal{dag.Errorf(dag.Invalid, format, args...), code}
}

func predict(c *gin.Context, service *gateway.Service) error {
	lease, err := service.Admit(web.Caller(door, c), "")
	if err != nil {
		return err
	}
	defer lease.Release()
	read, err := readerOf(c.GetHeader("Content-Type"))
	if err != nil {
		return err
	}
	out, err := accepted(strings.Join(c.Request.Header.Values("Accept"), ","))
	if err != nil {
		return err
	}
	body, err := web.ReadBody(nil, c.Request, lease)
	if err != nil {
		return refusal{err, parsingError}
	}
	in, err := read(body)
	if err != nil {
		return refusal{err, parsingError}
	}
	reply, err := answer(c.Request.Context(), lease, in, out)
	if err == nil {
		web.SendAs(c, out.Media, reply)
	}
	return err
}

func readerOf(contentType string) (func([]byte) (record.Record, error), error) {
	const hint = "send application/json, application/octet-stream or multipart/form-data"
	switch media, parameters, _ := mime.ParseMediaType(contentType); { // one that cannot be read is none of these
	case contentType == "":
		return nil, badHeader("MISSING_OR_EMPTY_CONTENT_TYPE_HEADER", "there is no Content-Type: %s", hint)
	case media == konduitfile.DataJSON.Media:
		return konduitfile.DataJSON.Read, nil
	case media == konduitfile.DataProto.Media:
		return konduitfile.DataProto.Read, nil
	case media == "multipart/form-data":
		return func(body []byte) (record.Record, error) { return record.FromForm(body, parameters["boundary"]) }, nil
	}
	return nil, badHeader("INVALID_CONTENT_TYPE_HEADER", "the body has the Content-Type %.80q: %s", contentType, hint)
}

func accepted(header string) (konduitfile.Encoding, error) {
	switch lower := strings.ToLower(header); {
	case strings.Contains(lower, konduitfile.DataJSON.Media):
	case strings.Contains(lower, konduitfile.DataProto.Media):
		return konduitfile.DataProto, nil
	case lower != "" && !strings.Contains(lower, "*/*") && !strings.Contains(lower, "application/*"):
		return konduitfile.Encoding{}, badHeader("INVALID_ACCEPT_HEADER", "the header Accept is %.80q: ask for application/json or application/octet-stream", header)
	}
	return konduitfile.DataJSON, nil
}

// fail answers bad input with a 500, as Konduit's clients expect. What Konduit never refuses, such as a caller
// with no key or a full queue, has its usual status.
func fail(c *gin.Context, err error) {
	status := web.Status(c, err)
	code := "PIPELINE_PROCESSING_ERROR"
	if status == http.StatusBadRequest {
		status = http.StatusInternalServerError
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		code = refused.code
	}
	body := tensorjson.AppendString(fmt.Appendf(nil, `{"errorCode":%q,"errorMessage":`, code), err.Error())
	web.Send(c, status, append(body, '}'), true)
}
