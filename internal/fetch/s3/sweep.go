package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	// maxUnused is how long the cache keeps a copy that no config names.
	maxUnused = 30 * 24 * time.Hour
	// closingWait is how long Close waits for the cache's lock. What it then leaves goes at the next sweep.
	closingWait = 2 * time.Second
)

// Discard says that a folder which is still in its bucket is no longer needed, as an old version of a model is not.
// Commit then marks the copies of what is in it as outdated, unless this client has fetched them.
func (c *Client) Discard(ref string) {
	if b, found := c.known(ref); b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.unwanted[found.Key] = true
	}
}

// Commit is for a client whose config has loaded. It makes this reading the one that a start without the buckets gets,
// and has the copies of earlier readings removed as soon as no process uses them. It does nothing after a download
// that was cut short, since the earlier reading is then the last whole one, nor in a cache that can only be read.
func (c *Client) Commit(ctx context.Context) error {
	buckets := slices.DeleteFunc(c.allBuckets(), func(b *bucket) bool { return b.outage() != nil })
	if len(buckets) == 0 || c.wasCutShort() {
		return nil
	}
	scratch, err := c.lease.scratch(ctx)
	if isReadOnly(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // what is left goes with the lease
	for _, b := range buckets {
		if err := c.storeListings(ctx, b, scratch); err != nil {
			return err
		}
	}
	c.touchHeld()
	return errors.Join(c.markOutdated(buckets), c.cache.sweep(ctx))
}

// storeListings keeps what the client has learned of a bucket. If the bucket has changed, it also renews what other
// configs have learned, or one of them could start with a new file that it shares beside an old one of its own.
func (c *Client) storeListings(ctx context.Context, b *bucket, scratch string) error {
	b.asking.Lock()
	defer b.asking.Unlock()
	var renewed []listing
	if b.hasMovedOn {
		for _, key := range c.cache.storedKeys(b.id) {
			if _, isOwn := b.known(key); isOwn {
				continue
			}
			found, err := b.ask(ctx, key)
			if _, refused := errors.AsType[*refusal](err); refused { // the key is for other credentials
				continue
			}
			if err != nil {
				return err
			}
			renewed = append(renewed, found)
		}
	}
	for _, l := range append(renewed, b.learned()...) {
		if err := c.cache.storeListing(b.id, l, scratch); err != nil {
			return err
		}
	}
	return nil
}

// wasCutShort reports whether a Fetch has failed for a reason that may have passed by now.
func (c *Client) wasCutShort() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.failures, func(err error) bool {
		_, refused := errors.AsType[*refusal](err)
		return !refused
	})
}

// markOutdated marks the copies that the client does not hold, if it has a newer version of them or knows them to be
// gone from one of the buckets, or if they have long been unused.
func (c *Client) markOutdated(buckets []*bucket) error {
	type place struct{ bucket, key string }
	held := c.lease.names()
	fetched := map[place]bool{}
	others := map[string]localCopy{}                 // by folder
	entries, _ := os.ReadDir(c.cache.path("copies")) // there is none before the first download
	for _, entry := range entries {
		dir := c.cache.path("copies", entry.Name())
		var source localCopy
		readJSON(sourcePath(dir), &source) // a copy without one goes by its age
		if held[entry.Name()] {
			fetched[place{source.Bucket, source.Key}] = true
			_ = os.Remove(outdatedPath(dir)) // it has one only if an old version has come back
		} else {
			others[dir] = source
		}
	}

	var errs []error
	for dir, source := range others {
		isGone := slices.ContainsFunc(buckets, func(b *bucket) bool {
			return b.id == source.Bucket && slices.ContainsFunc(source.Objects, b.contradicts)
		})
		if isGone || fetched[place{source.Bucket, source.Key}] || isLongUnused(dir) {
			if err := os.WriteFile(outdatedPath(dir), nil, 0o666); err != nil && exists(dir) && !isReadOnly(err) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(errs...)
}

// touchHeld records that the client's copies are in use now, as the time of their folders.
func (c *Client) touchHeld() {
	now := time.Now()
	for name := range c.lease.names() {
		_ = os.Chtimes(c.cache.path("copies", name), now, now) // it may be another user's, or not downloaded
	}
}

func isLongUnused(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && time.Since(info.ModTime()) > maxUnused
}

// Close gives up the paths that the client has returned, and removes the outdated copies that nobody else uses.
func (c *Client) Close() {
	for _, b := range c.allBuckets() {
		b.transport.CloseIdleConnections()
	}
	c.touchHeld()
	if c.lease.release() {
		ctx, cancel := context.WithTimeout(context.Background(), closingWait)
		defer cancel()
		_ = c.cache.sweep(ctx) // the next Commit reports what keeps failing
	}
}

// sweep removes the outdated copies that no lease holds, and the leases that have ended.
func (c cache) sweep(ctx context.Context) error {
	if err := c.moveToTrash(ctx); err != nil {
		return err
	}
	// Removing large files is slow, so it happens outside the lock.
	entries, err := os.ReadDir(c.path("trash"))
	for _, entry := range entries {
		_ = os.RemoveAll(c.path("trash", entry.Name())) // another process may be at it too
	}
	return err
}

func (c cache) moveToTrash(ctx context.Context) error {
	unlock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	held, garbage, err := c.readLeases()
	if err != nil {
		return err
	}
	entries, _ := os.ReadDir(c.path("copies")) // there is none before the first download
	for _, entry := range entries {
		if dir := c.path("copies", entry.Name()); !held[entry.Name()] && exists(outdatedPath(dir)) {
			garbage = append(garbage, dir)
		}
	}
	if err := os.MkdirAll(c.path("trash"), 0o777); err != nil {
		return err
	}
	for _, dir := range garbage {
		_ = os.Rename(dir, filepath.Join(c.path("trash"), rand.Text())) // it may be another user's
	}
	return nil
}
