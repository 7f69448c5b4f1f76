package konduit

import (
	"mime"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/record"
)

// Middleware is for rest.New. It answers POST /predict as Konduit does, and the config's custom endpoints
// and static content. These go before the router's own routes, since a config may give them any path.
// With a nil server, as a config of another format has, it does nothing.
func Middleware(service *gateway.Service, server *konduitfile.Server, registry Registry) gin.HandlerFunc {
	if server == nil {
		return func(*gin.Context) {}
	}
	custom := newCustomRouter(service, server.CustomEndpoints, registry)
	static := newStaticFiles(service, server)
	handlePredict := web.HandleWith(func(c *gin.Context) error { return predictHTTP(c, service) }, writeError)
	return func(c *gin.Context) {
		if c.Request.Method == http.MethodPost && strings.TrimSuffix(c.Request.URL.Path, "/") == "/predict" {
			handlePredict(c)
			c.Abort()
			return
		}
		if custom.serve(c) || static.serve(c) {
			c.Abort()
		}
	}
}

// predictHTTP answers POST /predict. It checks the headers before it reads the body.
func predictHTTP(c *gin.Context, service *gateway.Service) error {
	lease, err := service.Admit(web.Caller(door, c), "")
	if err != nil {
		return err
	}
	defer lease.Release()

	read, err := readerFor(c.GetHeader("Content-Type"))
	if err != nil {
		return err
	}
	encoding, err := replyEncoding(strings.Join(c.Request.Header.Values("Accept"), ","))
	if err != nil {
		return err
	}
	body, err := web.ReadBody(nil, c.Request, lease)
	if err != nil {
		return parsingError(err)
	}
	in, err := read(body)
	if err != nil {
		return parsingError(err)
	}

	reply, err := runPipeline(c.Request.Context(), lease, in, encoding)
	if err != nil {
		return err
	}
	web.SendAs(c, encoding.Media, reply)
	return nil
}

// readerFor returns the function that reads a body of some Content-Type.
func readerFor(contentType string) (func([]byte) (record.Record, error), error) {
	const hint = "send application/json, application/octet-stream or multipart/form-data"
	if contentType == "" {
		return nil, headerError("MISSING_OR_EMPTY_CONTENT_TYPE_HEADER", "there is no Content-Type: %s", hint)
	}
	media, parameters, _ := mime.ParseMediaType(contentType) // a type that cannot be parsed matches no case
	switch media {
	case konduitfile.DataJSON.Media:
		return konduitfile.DataJSON.Read, nil
	case konduitfile.DataProto.Media:
		return konduitfile.DataProto.Read, nil
	case "multipart/form-data":
		return func(body []byte) (record.Record, error) { return record.FromForm(body, parameters["boundary"]) }, nil
	}
	return nil, headerError("INVALID_CONTENT_TYPE_HEADER", "the body has the Content-Type %.80q: %s", contentType, hint)
}

// replyEncoding returns the encoding that an Accept header asks for. JSON wins where both would do.
func replyEncoding(accept string) (konduitfile.Encoding, error) {
	lower := strings.ToLower(accept)
	switch {
	case strings.Contains(lower, konduitfile.DataJSON.Media):
		return konduitfile.DataJSON, nil
	case strings.Contains(lower, konduitfile.DataProto.Media):
		return konduitfile.DataProto, nil
	case lower == "", strings.Contains(lower, "*/*"), strings.Contains(lower, "application/*"):
		return konduitfile.DataJSON, nil
	}
	return konduitfile.Encoding{}, headerError("INVALID_ACCEPT_HEADER",
		"the header Accept is %.80q: ask for application/json or application/octet-stream", accept)
}
