package web

import (
	"bytes"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
)

const eventStream = "text/event-stream"

// WantsEvents reports whether a request accepts server-sent events.
func WantsEvents(r *http.Request) bool {
	for _, accept := range r.Header["Accept"] {
		if strings.Contains(strings.ToLower(accept), eventStream) {
			return true
		}
	}
	return false
}

// Event sends one server-sent event, whose name may be empty. The first begins the reply, which c.Writer.Written
// reports: until then an error can still have its own status.
func Event(c *gin.Context, name string, data []byte) error {
	if header := c.Writer.Header(); !c.Writer.Written() {
		header.Set("Content-Type", eventStream+"; charset=utf-8")
		header.Set("Cache-Control", "no-store")
		header.Set("X-Accel-Buffering", "no") // nginx would hold the pieces back
	}
	var event []byte
	if name != "" {
		event = append(append(append(event, "event: "...), name...), '\n')
	}
	// Every line is marked as data, so that none can pass for a field or end the event.
	for line := range bytes.FieldsFuncSeq(data, func(r rune) bool { return r == '\n' || r == '\r' }) {
		event = append(append(append(event, "data: "...), line...), '\n')
	}
	control := http.NewResponseController(c.Writer)
	_ = control.SetWriteDeadline(time.Now().Add(gateway.WriteTimeout)) // a writer with no deadlines is no connection
	// Over HTTP/2 a deadline ends the stream even with nothing to write, and the next event may be long in coming.
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	_, err := c.Writer.Write(append(event, '\n'))
	if err == nil {
		err = control.Flush()
	}
	if err != nil {
		return dag.Errorf(dag.Canceled, "the caller has left, or reads too slowly")
	}
	return nil
}
