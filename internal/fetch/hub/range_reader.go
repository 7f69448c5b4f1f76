package hub

import (
	"bytes"
	"context"
	"sync"

	"github.com/tutti-gateway/tutti/internal/fetch/download"
)

const minRange = 64 << 10 // a smaller range costs as much time as this one

// A rangeReader reads a file on the hub. It keeps the last range, so small reads in a row cost one request.
type rangeReader struct {
	ctx    context.Context
	cancel context.CancelFunc
	http   *download.Client

	mu     sync.Mutex
	source download.Source
	start  int64 // the offset of window in the file
	window bytes.Buffer
}

// ReadAt implements io.ReaderAt. The io.SectionReader around r keeps p within the file.
func (r *rangeReader) ReadAt(p []byte, off int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()

	end := off + int64(len(p))
	if off < r.start || end > r.start+int64(r.window.Len()) {
		r.start = off
		r.window.Reset()
		windowEnd := min(max(end, off+minRange), r.source.Size)
		if err := r.http.Range(r.ctx, &r.source, &r.window, off, windowEnd); err != nil {
			r.window.Reset()
			return 0, markUnreachable(err)
		}
	}
	return copy(p, r.window.Bytes()[off-r.start:]), nil
}

func (r *rangeReader) Close() error {
	r.cancel()
	return nil
}
