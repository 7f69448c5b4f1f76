package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
)

type httpTransport struct {
	options     *Options
	base        string // the URL up to and with /v2
	query       string // with its ?, or empty
	connections *http.Transport
	sender      http.RoundTripper // not an http.Client, so that no redirect takes the headers elsewhere
}

func newHTTP(u *url.URL, options *Options) *httpTransport {
	connections := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: options.ConnectTimeout}).DialContext,
		TLSClientConfig:     options.TLS.Clone(),
		TLSHandshakeTimeout: options.ConnectTimeout,
		MaxConnsPerHost:     options.MaxConnections,
		MaxIdleConnsPerHost: cmp.Or(options.MaxConnections, 256),
		IdleConnTimeout:     options.IdleTimeout,
		DisableCompression:  true, // or Triton would compress every reply
		WriteBufferSize:     32 << 10,
	}
	if options.Dial != nil {
		connections.Proxy = nil
		connections.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, options.ConnectTimeout)
			defer cancel()
			return options.Dial(ctx, address)
		}
	}
	base := url.URL{Scheme: u.Scheme, Host: u.Host}
	h := &httpTransport{options: options, connections: connections, sender: connections}
	h.base = base.String() + strings.TrimRight(u.EscapedPath(), "/") + "/v2"
	if u.RawQuery != "" {
		h.query = "?" + u.RawQuery
	}
	if options.WrapHTTP != nil {
		h.sender = options.WrapHTTP(connections)
	}
	return h
}

func (h *httpTransport) close() error {
	h.connections.CloseIdleConnections()
	return nil
}

func (h *httpTransport) request(ctx context.Context, method, path string, body io.Reader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, h.base+path+h.query, body)
	if err != nil {
		return nil, invalidf("the address and the names make no valid URL")
	}
	request.Header = h.options.header(ctx)
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	return request, nil
}

func (h *httpTransport) infer(ctx context.Context, r *kserve.Request) (*kserve.Response, error) {
	if !h.options.JSON {
		r = allBinary(*r)
	}
	body, err := v2codec.RequestBody(r)
	if err != nil {
		return nil, err
	}
	body = body.Compress(h.options.Compression)
	request, err := h.request(ctx, http.MethodPost, modelPath(r.Model, r.Version)+"/infer", body.Reader())
	if err != nil {
		return nil, err
	}
	request.ContentLength = int64(body.Len())
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(body.Reader()), nil }
	body.SetHeader(request.Header)
	if h.options.Compression != "" {
		request.Header.Set("Accept-Encoding", h.options.Compression)
	}

	reply, err := h.sender.RoundTrip(request)
	if err != nil {
		return nil, connectionError(ctx, err)
	}
	defer reply.Body.Close() //nolint:errcheck // nothing is written to it
	if reply.StatusCode != http.StatusOK {
		return nil, httpError(reply)
	}
	response, err := v2codec.ReadResponse(reply, h.options.MaxReplyBytes, r)
	return response, readError(ctx, err)
}

// allBinary returns a copy of a request in which every tensor is binary.
func allBinary(r kserve.Request) *kserve.Request {
	r.Binary = true
	r.Inputs = slices.Clone(r.Inputs)
	r.Outputs = slices.Clone(r.Outputs)
	for i := range r.Inputs {
		r.Inputs[i].Binary = true
	}
	for i := range r.Outputs {
		r.Outputs[i].Binary = true
	}
	return &r
}

// exchange sends JSON or nothing, and returns the status with the reply's body or the error that it reports.
func (h *httpTransport) exchange(ctx context.Context, method, path string, body []byte) (status int, text []byte, err error) {
	request, err := h.request(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	reply, err := h.sender.RoundTrip(request)
	if err != nil {
		return 0, nil, connectionError(ctx, err)
	}
	defer reply.Body.Close() //nolint:errcheck // nothing is written to it
	if reply.StatusCode != http.StatusOK {
		return reply.StatusCode, nil, httpError(reply)
	}
	text, err = v2codec.ReadBody(reply.Header, reply.Body, reply.ContentLength, h.options.MaxReplyBytes)
	return reply.StatusCode, text, readError(ctx, err)
}

func httpError(reply *http.Response) error {
	text, _ := v2codec.ReadBody(reply.Header, reply.Body, reply.ContentLength, 1<<20) // the status says enough without it
	message := cmp.Or(v2codec.ParseErrorJSON(text), fmt.Sprintf("HTTP status %d %s", reply.StatusCode, http.StatusText(reply.StatusCode)))
	return serverError(httpCodes[reply.StatusCode], message)
}

// readError blames a failure to read a reply on the context, the connection or the server.
func readError(ctx context.Context, err error) error {
	switch kserve.CodeOf(err) {
	case kserve.Unreachable, kserve.Timeout:
		return connectionError(ctx, errors.Unwrap(err))
	case kserve.Invalid, kserve.Unsupported:
		return badReply("%v", err)
	case kserve.TooLarge:
		return kserve.Errorf(kserve.TooLarge, "the server's reply: %v", err)
	}
	return err
}
