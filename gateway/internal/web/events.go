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

// Event sends one server-sent event, whose name may be empty. The first event begins the reply, which c.Writer.Written
// reports: until then an error can still have its own status.
func Event(c *gin.Context, name string, data []byte) error {
	if !c.Writer.Written() {
		header := c.Writer.Header()
		header.Set("Content-Type", eventStream+"; charset=utf-8")
		header.Set("Cache-Control", "no-store")
		header.Set("X-Accel-Buffering", "no") // nginx would hold the chunks back
	}

	setWriteDeadline(c, time.Now().Add(gateway.WriteTimeout))
	// Over HTTP/2 a deadline ends the stream even with nothing to write, and the next event may be long in coming.
	defer LiftWriteDeadline(c)

	_, err := c.Writer.Write(encodeEvent(name, data))
	if err == nil {
		err = http.NewResponseController(c.Writer).Flush()
	}
	if err != nil {
		return dag.Errorf(dag.Canceled, "the caller has left, or reads too slowly")
	}
	return nil
}

func encodeEvent(name string, data []byte) (event []byte) {
	if name != "" {
		event = append(event, "event: "...)
		event = append(event, name...)
		event = append(event, '\n')
	}
	// Every line is marked as data, so that none can pass for a field or end the event.
	for line := range bytes.FieldsFuncSeq(data, func(r rune) bool { return r == '\n' || r == '\r' }) {
		event = append(event, "data: "...)
		event = append(event, line...)
		event = append(event, '\n')
	}
	return append(event, '\n')
}
