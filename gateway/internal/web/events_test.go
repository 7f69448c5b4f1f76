package web_test

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

// timed notes the deadline under which it was last written to, and the one that it has now.
type timed struct {
	*httptest.ResponseRecorder
	written, now time.Time
}

func (w *timed) SetWriteDeadline(deadline time.Time) error {
	w.now = deadline
	return nil
}

func (w *timed) Flush() { w.written = w.now }

func TestOnlyTheWritingOfAnEventHasADeadline(t *testing.T) {
	w := &timed{ResponseRecorder: httptest.NewRecorder()}
	c, _ := gin.CreateTestContext(w)
	if err := web.Event(c, "", []byte("a")); err != nil || w.written.IsZero() || !w.now.IsZero() {
		t.Errorf("written by %s, and then %s: %v", w.written, w.now, err)
	}
}
