package web

import (
	"io"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
)

// LongReply is the size from which a JSON reply is written as it is made, with no Content-Length.
const LongReply = 4 << 20

// SendLong answers with a 200 and the JSON that write gives. write fails only for a caller who has left or is too slow.
func SendLong(c *gin.Context, write func(io.Writer) error) {
	c.Writer.Header()["Content-Type"] = typeJSON
	c.Writer.WriteHeader(http.StatusOK)
	_ = write(&pacedWriter{c: c, start: time.Now()})
}

// pacedWriter gives a caller as long to read a reply as if its size had been known.
type pacedWriter struct {
	c       *gin.Context
	start   time.Time
	written int
}

func (w *pacedWriter) Write(p []byte) (int, error) {
	w.written += len(p)
	setWriteDeadline(w.c, w.start.Add(WriteTime(w.written)))
	return w.c.Writer.Write(p)
}
