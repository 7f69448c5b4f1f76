package hub

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tutti-gateway/tutti/internal/fetch/progress"
)

// download puts a file into its snapshot, unless another process gets there first.
func (c *Client) download(ctx context.Context, f file, meta metadata) error {
	unlock, err := c.cache.lock(ctx, f, meta.etag, func() {
		progress.Say(c.progress, "Waiting for another download of %s", f)
	})
	if err != nil {
		return err
	}
	defer unlock()

	path := c.cache.snapshotPath(f, meta.commit)
	if isFile(path) {
		return nil
	}
	blob := c.cache.blobPath(f, meta.etag)
	if verify(blob, meta.etag) != nil {
		if err := c.downloadBlob(ctx, f, meta, blob); err != nil {
			return err
		}
	}
	return link(blob, path)
}

// downloadBlob writes a file's content to blob, if the content matches its digest. The caller holds the blob's lock.
func (c *Client) downloadBlob(ctx context.Context, f file, meta metadata, blob string) error {
	removePartials(blob)
	bar := progress.Download(c.progress, f.String(), meta.source.Size)
	defer bar.Done()

	err := createAtomically(blob, func(partial *os.File) error {
		if err := c.remote.http.File(ctx, &meta.source, partial, bar.Set); err != nil {
			return markUnreachable(err)
		}
		return verify(partial.Name(), meta.etag)
	})
	if errors.Is(err, errDigest) {
		return fmt.Errorf("the download is corrupt and was discarded: %w", err)
	}
	return err
}
