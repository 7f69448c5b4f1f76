package gateway

import (
	"context"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// Caller is whoever sent a request. It gives the service the headers of the request and of the reply, whatever the door.
// A nil Caller is the program itself, which has every right.
type Caller interface {
	// Door names the way in, for metrics.
	Door() string
	// Header returns the values of a request header, joined with commas. The name must be in canonical form.
	Header(name string) string
	// SetHeader sets a header of the reply. It does nothing once the reply has begun.
	SetHeader(name, value string)
}

// contextOf returns a context that ends when a caller leaves, if its door can tell.
func contextOf(caller Caller) context.Context {
	switch c := caller.(type) {
	case *httpCaller:
		return c.request.Context()
	case grpcCaller:
		return c.ctx
	default:
		return context.Background()
	}
}

// OverHTTP returns the caller of an HTTP request.
func OverHTTP(door string, w http.ResponseWriter, r *http.Request) Caller {
	return &httpCaller{door: door, writer: w, request: r}
}

type httpCaller struct {
	door    string
	writer  http.ResponseWriter
	request *http.Request
}

func (c *httpCaller) Door() string { return c.door }

func (c *httpCaller) Header(name string) string {
	if name == "Host" { // net/http moves it out of the headers
		return c.request.Host
	}
	return strings.Join(c.request.Header[name], ",")
}

func (c *httpCaller) SetHeader(name, value string) { c.writer.Header()[name] = []string{value} }

// OverGRPC returns the caller of a gRPC call or stream.
func OverGRPC(ctx context.Context) Caller { return grpcCaller{ctx} }

type grpcCaller struct{ ctx context.Context }

func (grpcCaller) Door() string { return "grpc" }

func (c grpcCaller) Header(name string) string {
	return strings.Join(metadata.ValueFromIncomingContext(c.ctx, strings.ToLower(name)), ",")
}

// SetHeader leaves a stream alone, since its requests share one header.
func (c grpcCaller) SetHeader(name, value string) {
	if method, _ := grpc.Method(c.ctx); !strings.Contains(method, "Stream") {
		_ = grpc.SetHeader(c.ctx, metadata.Pairs(name, value)) // it fails only once the reply has begun
	}
}

// OverBroker returns the caller of a message that a broker has let in. Such a caller needs no key, may use every
// ensemble, and has no right beyond that.
func OverBroker(door string, header func(name string) string) Caller {
	return brokerCaller{door: door, header: header}
}

type brokerCaller struct {
	door   string
	header func(string) string
}

func (c brokerCaller) Door() string              { return c.door }
func (c brokerCaller) Header(name string) string { return c.header(name) }
func (brokerCaller) SetHeader(string, string)    {}
