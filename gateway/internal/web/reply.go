package web

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/socket"
)

// Header values that every reply shares, so that setting one allocates nothing.
var (
	typeJSON = []string{"application/json"}
	typeText = []string{"text/plain; charset=utf-8"}
	noSniff  = []string{"nosniff"}
)

const (
	// socketBufferBytes is how much of a reply the kernel takes without waiting for the caller.
	socketBufferBytes = 16 << 10
	// minReadRate is the bytes a second at which a caller must read a larger reply.
	minReadRate = 256 << 10
)

// Send answers with JSON or plain text.
func Send(c *gin.Context, status int, body []byte, isJSON bool) {
	header := c.Writer.Header()
	if isJSON {
		header["Content-Type"] = typeJSON
	} else {
		header["Content-Type"] = typeText
		header["X-Content-Type-Options"] = noSniff
	}
	writeReply(c, status, body)
}

// SendAs answers with a 200 and a body of any media type.
func SendAs(c *gin.Context, mediaType string, body []byte) {
	header := c.Writer.Header()
	header["Content-Type"] = []string{mediaType}
	header["X-Content-Type-Options"] = noSniff
	writeReply(c, http.StatusOK, body)
}

func writeReply(c *gin.Context, status int, body []byte) {
	c.Writer.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	LimitWrite(c, len(body))
	c.Writer.WriteHeader(status)
	_ = socket.WriteBody(c.Writer, c.Request, body) // this fails only for a caller who has left
}

// WriteTime returns how long a caller may take to read a reply of some size.
func WriteTime(size int) time.Duration {
	return gateway.WriteTimeout + time.Duration(size/minReadRate)*time.Second
}

// LimitWrite sets the deadline for a reply of some size. A caller who does not read would otherwise keep its lease
// for as long as a request may take.
func LimitWrite(c *gin.Context, size int) {
	if size > socketBufferBytes {
		setWriteDeadline(c, time.Now().Add(WriteTime(size)))
	}
}

// LiftWriteDeadline removes the deadline for the reply. A route that loads models calls it, since loading may outlast
// any inference.
func LiftWriteDeadline(c *gin.Context) { setWriteDeadline(c, time.Time{}) }

func setWriteDeadline(c *gin.Context, deadline time.Time) {
	// This fails only for a writer that has no connection, such as a test's recorder.
	_ = http.NewResponseController(c.Writer).SetWriteDeadline(deadline)
}

// SetNoteHeaders puts the notes of some rows in the header Tutti-Note, for a reply whose body has no room for them.
func SetNoteHeaders(c *gin.Context, rows []dag.Row) {
	var values []string
	for _, row := range rows {
		values = AppendNotes(values, row.Notes)
	}
	if values != nil {
		c.Writer.Header()["Tutti-Note"] = values
	}
}

// AppendNotes adds a row's notes to the values of a header, each once.
func AppendNotes(values []string, notes []dag.Note) []string {
	for _, note := range notes {
		text := strconv.QuoteToASCII(note.Step + ": " + string(note.Kind))
		if !slices.Contains(values, text) {
			values = append(values, text)
		}
	}
	return values
}
