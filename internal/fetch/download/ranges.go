package download

import (
	"bytes"
	"context"
	"io"
	"sync"
)

const minRange = 64 << 10 // a smaller range costs as much time as this one

// OpenRanges opens a Fixed source of a known size for reading parts of it under ctx. Errors pass through explain.
func (c *Client) OpenRanges(ctx context.Context, source Source, explain func(error) error) (*io.SectionReader, io.Closer) {
	ctx, cancel := context.WithCancel(ctx)
	reader := &rangeReader{ctx: ctx, cancel: cancel, http: c, explain: explain, source: source}
	return io.NewSectionReader(reader, 0, source.Size), reader
}

// A rangeReader reads a file on a server. It keeps the last range, so small reads in a row cost one request.
type rangeReader struct {
	ctx     context.Context
	cancel  context.CancelFunc
	http    *Client
	explain func(error) error

	mu     sync.Mutex
	source Source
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
			return 0, r.explain(err)
		}
	}
	return copy(p, r.window.Bytes()[off-r.start:]), nil
}

func (r *rangeReader) Close() error {
	r.cancel()
	return nil
}
