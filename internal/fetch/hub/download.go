package hub

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/tutti-gateway/tutti/internal/fetch/download"
	"github.com/tutti-gateway/tutti/internal/fetch/progress"
)

const minRange = 64 << 10 // a smaller range costs as much time as this one

// download puts a file into its snapshot, unless another process gets there first.
func (c *Client) download(ctx context.Context, f file, meta metadata) error {
	unlock, err := c.cache.lock(ctx, f, meta.etag, func() {
		progress.Say(c.progress, "Waiting for another download of %s", f)
	})
	if err != nil {
		return err
	}
	defer unlock()
	blob := c.cache.blob(f, meta.etag)
	path := c.cache.snapshot(f, meta.commit)
	if isFile(path) {
		return nil
	}
	if verify(blob, meta.etag) != nil {
		removeParts(blob)
		bar := progress.Download(c.progress, f.String(), meta.source.Size)
		defer bar.Done()
		err := create(blob, func(part *os.File) error {
			if err := c.remote.http.File(ctx, &meta.source, part, bar.Set); err != nil {
				return unreachable(err)
			}
			return verify(part.Name(), meta.etag)
		})
		if errors.Is(err, errDigest) {
			return fmt.Errorf("the download is corrupt and was discarded: %w", err)
		}
		if err != nil {
			return err
		}
	}
	return link(blob, path)
}

// A rangeReader reads a file on the hub. It keeps the last range, so small reads in a row cost one request.
type rangeReader struct {
	ctx    context.Context
	cancel context.CancelFunc
	http   *download.Client

	mu     sync.Mutex
	source download.Source
	start  int64
	window bytes.Buffer
}

// ReadAt leaves it to the io.SectionReader around it to keep p within the file.
func (r *rangeReader) ReadAt(p []byte, off int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if end := off + int64(len(p)); off < r.start || end > r.start+int64(r.window.Len()) {
		r.start = off
		r.window.Reset()
		if err := r.http.Range(r.ctx, &r.source, &r.window, off, min(max(end, off+minRange), r.source.Size)); err != nil {
			r.window.Reset()
			return 0, unreachable(err)
		}
	}
	return copy(p, r.window.Bytes()[off-r.start:]), nil
}

func (r *rangeReader) Close() error {
	r.cancel()
	return nil
}
