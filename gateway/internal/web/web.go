// Package web is what the HTTP doors share: reading a body, and sending a reply, an error or events.
package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/rowjson"
)

// Header values that every reply shares, so that setting one allocates nothing.
var (
	typeJSON = []string{"application/json"}
	typeText = []string{"text/plain; charset=utf-8"}
	noSniff  = []string{"nosniff"}
)

const (
	// buffered is how much of a reply the kernel takes without waiting for the caller.
	buffered = 16 << 10
	// slowestRead is the bytes a second at which a caller must read a larger one.
	slowestRead = 256 << 10
)

// ErrMediaType is in the chain of an error that is answered with a 415.
var ErrMediaType = errors.New("send application/json or text/plain, uncompressed")

// Caller returns that of a request through a door.
func Caller(door string, c *gin.Context) gateway.Caller {
	return gateway.OverHTTP(door, c.Writer, c.Request)
}

// Metered returns a request's body, whose bytes are counted against the lease as they arrive.
func Metered(lease gateway.Lease, body io.Reader) io.Reader { return &metered{lease, body} }

type metered struct {
	lease gateway.Lease
	body  io.Reader
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.body.Read(p)
	if n > 0 {
		if refused := m.lease.Reserve(n); refused != nil {
			return 0, refused
		}
	}
	return n, err
}

// ReadBody appends a request's body to dst. Memory follows the bytes that arrive, not those that are announced.
func ReadBody(dst []byte, r *http.Request, lease gateway.Lease) ([]byte, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return dst, fmt.Errorf("the body has the Content-Encoding %.40q: %w", encoding, ErrMediaType)
	}
	body, limit := bytes.NewBuffer(dst), lease.Limits().BodyBytes
	if r.ContentLength <= int64(limit) {
		if _, err := body.ReadFrom(io.LimitReader(Metered(lease, r.Body), int64(limit)+1)); dag.CodeOf(err) == dag.Overloaded {
			return dst, err
		} else if err != nil {
			return dst, dag.Errorf(dag.Invalid, "the body did not arrive whole, or not in time")
		}
	}
	if r.ContentLength > int64(limit) || body.Len() > limit {
		return dst, dag.Errorf(dag.TooLarge, "the body is larger than the limit of %d bytes", limit)
	}
	return body.Bytes(), nil
}

// Send answers with JSON or plain text.
func Send(c *gin.Context, status int, body []byte, isJSON bool) {
	header := c.Writer.Header()
	if header["Content-Type"] = typeJSON; !isJSON {
		header["Content-Type"], header["X-Content-Type-Options"] = typeText, noSniff
	}
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	if len(body) > buffered { // else a caller who does not read would hold its place for as long as a request may take
		allowed := gateway.WriteTimeout + time.Duration(len(body)/slowestRead)*time.Second
		_ = http.NewResponseController(c.Writer).SetWriteDeadline(time.Now().Add(allowed)) // a recorder has none
	}
	c.Writer.WriteHeader(status)
	_, _ = c.Writer.Write(body) // it fails only for a caller who has left
}

// Status returns an error's, sets the headers that go with it, and logs it if it is the server's fault.
// It is for a door that has its own form of error.
func Status(c *gin.Context, err error) int {
	status := gateway.HTTPStatus(err)
	switch {
	case errors.Is(err, ErrMediaType):
		status = http.StatusUnsupportedMediaType
	case status == http.StatusTooManyRequests && c.Writer.Header().Get("Retry-After") == "":
		c.Header("Retry-After", "1")
	case status == http.StatusInternalServerError:
		// A model's own words may quote its input, so only the caller gets them.
		slog.ErrorContext(c.Request.Context(), "a request failed", "route", c.Request.URL.Path, "step", dag.StepOf(err))
	}
	return status
}

// Fail answers with an error's status, and its message as {"error": "..."}.
func Fail(c *gin.Context, err error) { Send(c, Status(c, err), rowjson.AppendError(nil, err), true) }

// Handle returns a handler that answers f's error, or its panic, with Fail.
func Handle(f func(*gin.Context) error) gin.HandlerFunc {
	guarded := func(c *gin.Context) (err error) {
		defer dag.Recover(&err)
		return f(c)
	}
	return func(c *gin.Context) {
		if err := guarded(c); err != nil {
			Fail(c, err)
		}
	}
}
