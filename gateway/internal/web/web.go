// Package web is what the HTTP doors share: reading a body, and sending a reply, an error or events.
package web

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/socket"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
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
	return gateway.OverHTTP(cmp.Or(c.GetString(doorKey{}), door), c.Writer, c.Request)
}

type doorKey struct{}

// Behind returns middleware for a router to which a door hands its requests, so that they count as that door's.
func Behind(door string) gin.HandlerFunc { return func(c *gin.Context) { c.Set(doorKey{}, door) } }

// TokenInQuery is middleware that takes ?token= for a credential. It is for the routes that are opened by a link or by
// go tool pprof, which cannot send a header.
func TokenInQuery(c *gin.Context) {
	if token := c.Query("token"); token != "" {
		c.Request.Header.Set("Authorization", "Bearer "+token)
	}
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
	return ReadSized(dst, r.Body, r.ContentLength, lease)
}

// ReadSized is ReadBody for any door. The announced size is negative if there is none.
func ReadSized(dst []byte, from io.Reader, announced int64, lease gateway.Lease) ([]byte, error) {
	body := bytes.NewBuffer(dst)
	limits := lease.Limits()
	if err := CheckSize(announced, limits); err != nil {
		return dst, err
	}
	if _, err := body.ReadFrom(io.LimitReader(Metered(lease, from), int64(limits.BodyBytes)+1)); dag.CodeOf(err) == dag.Overloaded {
		return dst, err
	} else if err != nil {
		return dst, dag.Errorf(dag.Invalid, "the body did not arrive whole, or not in time")
	}
	if err := CheckSize(int64(body.Len()), limits); err != nil {
		return dst, err
	}
	return body.Bytes(), nil
}

// CheckSize refuses a body that is past the limit.
func CheckSize(size int64, limits gateway.Limits) error {
	if size > int64(limits.BodyBytes) {
		return dag.Errorf(dag.TooLarge, "the body is larger than the limit of %d bytes", limits.BodyBytes)
	}
	return nil
}

// AppendNotes adds a row's notes to the values of a header, each once, for a reply whose body has no room for them.
func AppendNotes(values []string, notes []dag.Note) []string {
	for _, note := range notes {
		if text := strconv.QuoteToASCII(note.Step + ": " + string(note.Kind)); !slices.Contains(values, text) {
			values = append(values, text)
		}
	}
	return values
}

// SetNoteHeaders puts the notes of some rows in the header Tutti-Note.
func SetNoteHeaders(c *gin.Context, rows []dag.Row) {
	var values []string
	for _, row := range rows {
		values = AppendNotes(values, row.Notes)
	}
	if values != nil {
		c.Writer.Header()["Tutti-Note"] = values
	}
}

// Send answers with JSON or plain text.
func Send(c *gin.Context, status int, body []byte, isJSON bool) {
	header := c.Writer.Header()
	header["Content-Type"] = typeJSON
	if !isJSON {
		header["Content-Type"] = typeText
		header["X-Content-Type-Options"] = noSniff
	}
	send(c, status, body)
}

// SendAs answers with a 200 and a body of another media type.
func SendAs(c *gin.Context, media string, body []byte) {
	header := c.Writer.Header()
	header["Content-Type"] = []string{media}
	header["X-Content-Type-Options"] = noSniff
	send(c, http.StatusOK, body)
}

func send(c *gin.Context, status int, body []byte) {
	c.Writer.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	LimitWrite(c, len(body))
	c.Writer.WriteHeader(status)
	_ = socket.WriteBody(c.Writer, c.Request, body) // it fails only for a caller who has left
}

// WriteTime returns how long a caller may take to read a reply of some size.
func WriteTime(size int) time.Duration {
	return gateway.WriteTimeout + time.Duration(size/slowestRead)*time.Second
}

// LimitWrite gives a caller a time to read a reply of some size. One who does not read would otherwise hold its place
// for as long as a request may take.
func LimitWrite(c *gin.Context, size int) {
	if size > buffered {
		_ = http.NewResponseController(c.Writer).SetWriteDeadline(time.Now().Add(WriteTime(size))) // a recorder has none
	}
}

// TakeTime lifts the server's deadline for the reply of a route that loads models, which may outlast any inference.
func TakeTime(c *gin.Context) {
	_ = http.NewResponseController(c.Writer).SetWriteDeadline(time.Time{}) // a recorder has none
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
func Handle(f func(*gin.Context) error) gin.HandlerFunc { return HandleWith(f, Fail) }

// HandleWith is Handle for a door that has its own form of error.
func HandleWith(f func(*gin.Context) error, fail func(*gin.Context, error)) gin.HandlerFunc {
	guarded := func(c *gin.Context) (err error) {
		defer dag.Recover(&err)
		return f(c)
	}
	return func(c *gin.Context) {
		if err := guarded(c); err != nil {
			fail(c, err)
		}
	}
}
