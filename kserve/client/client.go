// Package client calls Triton, tutti or any other server of the KServe v2 protocol, with one API over HTTP and gRPC.
//
// Every error has a code, which kserve.CodeOf returns, that is the same over both. A context bounds and cancels a call.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/kserve"
)

// Options are a client's settings. The zero value is ready for use.
type Options struct {
	// Header goes with every call, as metadata over gRPC. Host names the server to a proxy. See also WithHeader.
	Header http.Header
	// TLS is for https:// and grpcs://, where nil trusts the system's authorities. See LoadTLS.
	TLS *tls.Config
	// Compression, kserve.Gzip or kserve.Deflate, is applied to inference requests and asked of the responses.
	Compression string
	// JSON leaves it to each tensor's Binary field how it travels over HTTP. Otherwise all are binary.
	JSON bool
	// MaxReplyBytes limits a reply. The default is kserve.DefaultMaxBytes.
	MaxReplyBytes int

	// Timeout bounds each attempt at a call, other than a stream. By default only the context does.
	Timeout time.Duration
	// ConnectTimeout bounds the making of a connection. The default is 5 seconds.
	ConnectTimeout time.Duration
	// Retries is how often an inference is tried again, where the server is unreachable, not ready or overloaded.
	// An inference in a sequence is never tried again.
	Retries int
	// Replicas are the addresses of more servers with the same models. Inferences and their retries go to each
	// server in turn. Sequences, streams, requests in shared memory and all other calls go to the first.
	Replicas []string

	// MaxConnections limits the HTTP connections to a server: further calls wait. By default there is no limit.
	MaxConnections int
	// IdleTimeout closes an HTTP connection that is unused for so long. The default is 90 seconds.
	IdleTimeout time.Duration
	// Dial makes the connections, to the host and port of the address. With Dial, no proxy of the environment is used.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// WrapHTTP and GRPC add to the client's own settings for each protocol, as tracing needs.
	WrapHTTP func(http.RoundTripper) http.RoundTripper
	GRPC     []grpc.DialOption
}

// A Client is safe for concurrent use. It connects when it is first called, and again after a connection is lost.
type Client struct {
	options    Options
	servers    []transport
	roundRobin atomic.Uint64 // counts inferences, which go to the servers round-robin
	closed     atomic.Bool
}

// A transport is one server over one protocol.
type transport interface {
	infer(ctx context.Context, r *kserve.Request) (*kserve.Response, error)
	stream(ctx context.Context) (stream, error)
	// call makes any other call, by the name and the messages that it has in gRPC.
	call(ctx context.Context, method string, in, out proto.Message) error
	close() error
}

// New returns a client for an address that begins with http://, https://, grpc:// or grpcs://. An HTTP address may
// have a path and a query, which every call keeps.
func New(address string, options Options) (*Client, error) {
	if c := options.Compression; c != "" && c != kserve.Gzip && c != kserve.Deflate {
		return nil, invalidf("compression %q is unknown: expected gzip or deflate", c)
	}
	leastCount := min(options.MaxReplyBytes, options.Retries, options.MaxConnections)
	leastTimeout := min(options.Timeout, options.ConnectTimeout, options.IdleTimeout)
	if leastCount < 0 || leastTimeout < 0 {
		return nil, invalidf("no limit, count or timeout in the options may be negative")
	}
	options.MaxReplyBytes = cmp.Or(options.MaxReplyBytes, kserve.DefaultMaxBytes)
	options.ConnectTimeout = cmp.Or(options.ConnectTimeout, 5*time.Second)
	options.IdleTimeout = cmp.Or(options.IdleTimeout, 90*time.Second)
	options.Header = mergeHeaders(nil, options.Header)
	if err := checkHeader(options.Header); err != nil {
		return nil, err
	}

	c := &Client{options: options}
	for _, address := range append([]string{address}, options.Replicas...) {
		server, err := connect(address, &c.options)
		if err != nil {
			_ = c.Close()
			return nil, err
		}
		c.servers = append(c.servers, server)
	}
	return c, nil
}

func connect(address string, options *Options) (transport, error) {
	const expected = "expected http://, https://, grpc:// or grpcs:// and then HOST:PORT"
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Hostname() == "":
		return nil, invalidf("the address is malformed: %s", expected)
	case u.User != nil:
		return nil, invalidf("the address holds credentials: give them as an Authorization header")
	case options.TLS != nil && (u.Scheme == "http" || u.Scheme == "grpc"):
		return nil, invalidf("there are TLS settings, but %s:// is not encrypted: write %[1]ss://", u.Scheme)
	case u.Scheme == "http" || u.Scheme == "https":
		return newHTTP(u, options), nil
	case u.Scheme != "grpc" && u.Scheme != "grpcs":
		return nil, invalidf("the address begins with %.20s://: %s", u.Scheme, expected)
	case u.Port() == "" || len(u.Path) > 1 || u.RawQuery != "":
		return nil, invalidf("a gRPC address is %s://HOST:PORT, with no path or query", u.Scheme)
	}
	return newGRPC(u, options)
}

// CloseIdleConnections makes the next HTTP calls connect afresh. gRPC finds a dead connection by itself.
func (c *Client) CloseIdleConnections() {
	for _, server := range c.servers {
		if h, ok := server.(*httpTransport); ok {
			h.connections.CloseIdleConnections()
		}
	}
}

// Close releases the connections. Calls under way may fail, and later ones do.
func (c *Client) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	var failures []error
	for _, server := range c.servers {
		failures = append(failures, server.close())
	}
	return errors.Join(failures...)
}

func errClosed() error { return kserve.Errorf(kserve.Canceled, "the client is closed") }

// checkUsable returns an error if the client is closed, or the context has a header that cannot be sent.
func (c *Client) checkUsable(ctx context.Context) error {
	if c.closed.Load() {
		return errClosed()
	}
	added, _ := ctx.Value(headerKey{}).(http.Header)
	return checkHeader(added)
}

// attempt runs one call under the client's timeout.
func (c *Client) attempt(ctx context.Context, call func(context.Context) error) error {
	if err := c.checkUsable(ctx); err != nil {
		return err
	}
	if c.options.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.options.Timeout)
		defer cancel()
	}
	return call(ctx)
}

func invalidf(format string, args ...any) error {
	return kserve.Errorf(kserve.Invalid, format, args...)
}
