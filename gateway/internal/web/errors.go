package web

import (
	"errors"
	"log/slog"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
)

// ErrMediaType is in the chain of an error that is answered with a 415.
var ErrMediaType = errors.New("send application/json or text/plain, uncompressed")

// Handle returns a handler that calls answer, and replies to its error or its panic with Fail.
func Handle(answer func(*gin.Context) error) gin.HandlerFunc { return HandleWith(answer, Fail) }

// HandleWith is Handle for a door that has its own form of error.
func HandleWith(answer func(*gin.Context) error, fail func(*gin.Context, error)) gin.HandlerFunc {
	recovering := func(c *gin.Context) (err error) {
		defer dag.Recover(&err)
		return answer(c)
	}
	return func(c *gin.Context) {
		if err := recovering(c); err != nil {
			fail(c, err)
		}
	}
}

// Fail answers with an error's status, and its message as {"error": "..."}.
func Fail(c *gin.Context, err error) { Send(c, Status(c, err), rowjson.AppendError(nil, err), true) }

// Status returns the HTTP status of an error, sets the headers that go with that status, and logs a failure of the
// server. A door that has its own form of error calls Status in the place of Fail.
func Status(c *gin.Context, err error) int {
	status := gateway.HTTPStatus(err)
	switch {
	case errors.Is(err, ErrMediaType):
		status = http.StatusUnsupportedMediaType
	case status == http.StatusTooManyRequests && c.Writer.Header().Get("Retry-After") == "":
		c.Header("Retry-After", "1")
	case status == http.StatusInternalServerError:
		// A model's message may quote its input, so the caller gets the message and the log does not.
		slog.ErrorContext(c.Request.Context(), "a request failed", "route", c.Request.URL.Path, "step", dag.StepOf(err))
	}
	return status
}

// maxMessageBytes keeps an error, once escaped, within the 8 KiB of trailers that gRPC clients accept.
const maxMessageBytes = 2000

// ShortMessage returns an error's text as it goes in a gRPC status or a header: valid UTF-8, and cut if it is long.
func ShortMessage(err error) string {
	message := err.Error()
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes] + "..."
	}
	return strings.ToValidUTF8(message, "?")
}
