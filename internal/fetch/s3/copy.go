package s3

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/internal/fetch/filelock"
	"github.com/tutti-gateway/tutti/internal/fetch/progress"
)

const (
	// ParallelDownloads is how many small objects are worth asking for at a time.
	ParallelDownloads = 8
	// announcedBytes is the size from which a download is announced. A repository may have thousands of smaller files.
	announcedBytes = 1e6
)

// fetchFile returns the path of an object's copy.
func (c *Client) fetchFile(ctx context.Context, b *bucket, o object) (string, error) {
	return c.ensureFile(ctx, b, fileCopy(b, o), c.cache.hasFile)
}

// ensureFile downloads an object unless its copy is usable, or another process makes it so.
func (c *Client) ensureFile(ctx context.Context, b *bucket, file localCopy, usable func(localCopy) bool) (string, error) {
	if err := c.lease.hold(ctx, file.name()); err != nil {
		return "", err
	}
	path := c.cache.content(file)
	if usable(file) {
		return path, nil
	}
	if c.offline != "" {
		return "", b.outage()
	}

	// Copies share the locks, so that those do not pile up.
	unlock, err := filelock.Lock(ctx, c.cache.path("locks", file.name()[:2]), func() {
		if file.Objects[0].Size >= announcedBytes {
			progress.Say(c.progress, "Waiting for another download before %s", b.ref(file.Key))
		}
	})
	if err != nil {
		return "", err
	}
	defer unlock()
	if usable(file) {
		return path, nil
	}
	return path, c.build(ctx, file, func(dir string) (err error) {
		file.SHA256, err = c.download(ctx, b, file.Objects[0], file.contentIn(dir))
		if err != nil {
			return err
		}
		// The second is a damaged copy, if there is any.
		return errors.Join(writeJSON(sourcePath(dir), file), os.RemoveAll(c.cache.dir(file)))
	})
}

// download writes an object to a new file, and returns its SHA-256 digest.
func (c *Client) download(ctx context.Context, b *bucket, o object, path string) (string, error) {
	var bar progress.Bar
	if o.Size >= announcedBytes {
		c.announcing.Lock()
		defer c.announcing.Unlock()
		bar = progress.Download(c.progress, b.ref(o.Key), o.Size)
		defer bar.Done()
	}
	source := b.source(o)
	err := createFile(path, func(file *os.File) error { return markUnreachable(b.http.File(ctx, &source, file, bar.Set)) })
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if err := os.Chtimes(filepath.Dir(path), time.Time{}, info.ModTime()); err != nil { // for isPristine
		return "", err
	}
	return hashFile(path)
}

// ref returns a short name for a key, for people.
func (b *bucket) ref(key string) string { return scheme + b.name + "/" + key }

// fetchFolder returns the path of a folder's copy, whose files are links to the copies of its objects.
func (c *Client) fetchFolder(ctx context.Context, b *bucket, found listing, without []string) (string, error) {
	prefix := prefixOf(found.Key)
	folder := localCopy{Bucket: b.id, Key: found.Key}
	for _, o := range found.Objects {
		first, _, isBelow := strings.Cut(strings.TrimPrefix(o.Key, prefix), "/")
		isLeftOut := isBelow && slices.Contains(without, first)
		if !isLeftOut && (o.marksFolder() || found.narrow(o.Key).isFile()) {
			folder.Objects = append(folder.Objects, o)
		}
	}
	names := []string{folder.name()}
	for _, o := range folder.Objects {
		names = append(names, fileCopy(b, o).name()) // the folder's next version will need most of them
	}
	if err := c.lease.hold(ctx, names...); err != nil {
		return "", err
	}
	path := c.cache.content(folder)
	if exists(path) {
		return path, nil
	}
	return path, c.build(ctx, folder, func(dir string) error {
		if err := c.fillFolder(ctx, b, folder, folder.contentIn(dir)); err != nil {
			return err
		}
		return writeJSON(sourcePath(dir), folder)
	})
}

// fillFolder makes a new folder at root, with the objects of a copy.
func (c *Client) fillFolder(ctx context.Context, b *bucket, folder localCopy, root string) error {
	if err := os.MkdirAll(root, 0o777); err != nil {
		return err
	}
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(ParallelDownloads)
	for _, o := range folder.Objects {
		name := strings.TrimPrefix(o.Key, prefixOf(folder.Key))
		target := filepath.Join(root, filepath.FromSlash(name)) // a listing has only keys that stay within their folder
		downloads.Go(func() error {
			if o.marksFolder() {
				return os.MkdirAll(target, 0o777)
			}
			path, err := c.ensureFile(ctx, b, fileCopy(b, o), c.cache.isPristine)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			return link(path, target)
		})
	}
	return downloads.Wait()
}

// build has fill make a copy in a new folder, and then moves that into the cache, unless another process has been faster.
func (c *Client) build(ctx context.Context, l localCopy, fill func(dir string) error) error {
	dir, err := c.lease.scratch(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }() // it is gone if all went well, and otherwise goes with the lease
	if err := fill(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(c.cache.path("copies"), 0o777); err != nil {
		return err
	}
	if err := os.Rename(dir, c.cache.dir(l)); err != nil && !exists(c.cache.content(l)) {
		return err
	}
	return nil
}
