// Package s3 fetches s3:// files and folders into a cache that processes share.
//
// A Client is one reading of its buckets: it asks for each key once, and keeps to that answer. A reload makes a new one.
// Each version of a file or a folder gets a path of its own, which is never written again. So what has not changed keeps
// its path, and a running model keeps its files.
//
// Start at Client.Fetch. bucket.go chooses between the bucket and the cache, remote.go has the protocol, cache.go the
// layout on disk, and sweep.go the removal of old copies.
//
// AWS's library reads the settings, finds and renews credentials, and signs. The three requests go through package
// download, so they are retried and resumed as the hub's are, and tutti need not link the library's client of all of S3.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
)

// A Client reads buckets and fills the cache. It is safe for concurrent use, also beside other processes.
// It touches nothing until it is given a reference. The paths that it returns last until Close.
type Client struct {
	cache        cache
	lease        lease
	progress     io.Writer
	offline      string // the variable that forbids requests, or empty
	awaitNetwork bool
	announcing   sync.Mutex // held for a download that has a progress bar

	mu       sync.Mutex
	settings *settings // nil until they are needed
	buckets  map[bucketName]*bucket
	failures []error // of Fetch, but for absent keys
}

// New returns a client that is set up by AWS's environment variables and files.
// Downloads are announced on progress, unless it is nil.
func New(progress io.Writer) *Client {
	c := &Client{cache: userCache(), progress: progress, offline: offlineSetting(), buckets: map[bucketName]*bucket{}}
	c.lease.cache = c.cache
	return c
}

// AwaitNetwork has the client retry its first connection too. Call AwaitNetwork before the client is used.
func (c *Client) AwaitNetwork() { c.awaitNetwork = true }

// Info says what is at a reference. The zero value stands for nothing.
type Info struct {
	IsFile, IsDir bool
	// Subfolders has the names of the folders in a folder, sorted.
	Subfolders []string
}

// Stat describes an object or a folder, and downloads nothing. Its errors are those of Fetch.
func (c *Client) Stat(ctx context.Context, ref string) (Info, error) {
	if _, _, err := c.find(ctx, ref); err != nil {
		return Info{}, err
	}
	return c.Known(ref), nil
}

// Known is Stat for a reference below a folder that Stat has described, which takes no request.
func (c *Client) Known(ref string) Info {
	b, found := c.known(ref)
	if b == nil || !found.exists() {
		return Info{}
	}
	return Info{IsFile: found.isFile(), IsDir: !found.isFile(), Subfolders: found.subfolders()}
}

// known returns what the client has learned of a reference. The bucket is nil if that is nothing.
func (c *Client) known(ref string) (*bucket, listing) {
	at, err := parse(ref)
	c.mu.Lock()
	b := c.buckets[at.bucketName]
	c.mu.Unlock()
	if err != nil || b == nil {
		return nil, listing{}
	}
	if found, ok := b.known(at.key); ok {
		return b, found
	}
	return nil, listing{}
}

// Fetch returns the local path of an object, or of a folder with all that is below it but the subfolders named in
// without. It downloads what the cache lacks.
// The error is fs.ErrNotExist if the bucket has nothing there, and ErrUnreachable if it is away.
func (c *Client) Fetch(ctx context.Context, ref string, without ...string) (string, error) {
	b, found, err := c.find(ctx, ref)
	if err != nil {
		return "", c.noteFailure(err)
	}
	var path string
	if found.isFile() {
		path, err = c.fetchFile(ctx, b, found.Objects[0])
	} else {
		path, err = c.fetchFolder(ctx, b, found, without)
	}
	if _, isLocal := errors.AsType[*fs.PathError](err); isLocal || errors.Is(err, fs.ErrNotExist) {
		// Not wrapped: a missing local folder must not read as a key that the bucket lacks.
		err = fmt.Errorf("cannot write to the cache (set XDG_CACHE_HOME to move it): %s", err.Error())
	}
	if err != nil {
		return "", c.noteFailure(fmt.Errorf("%s: %w", ref, err))
	}
	return path, nil
}

// Peek opens an object for reading parts of it: the cached file if it is there, and otherwise a reader that asks the
// bucket for ranges under ctx and stores nothing. Its errors are those of Fetch.
func (c *Client) Peek(ctx context.Context, ref string) (*io.SectionReader, io.Closer, error) {
	b, found, err := c.find(ctx, ref)
	if err != nil {
		return nil, nil, err
	}
	if !found.isFile() {
		return nil, nil, fmt.Errorf("%s is not a file", ref)
	}
	o := found.Objects[0]
	if file, err := c.cache.open(fileCopy(b, o)); err == nil {
		return io.NewSectionReader(file, 0, o.Size), file, nil
	}
	if err := b.outage(); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", ref, err)
	}
	reader, closer := b.http.OpenRanges(ctx, b.source(o), markUnreachable)
	return reader, closer, nil
}

// Evict checks a cached object against the digest that it had when it was downloaded. If the file is damaged, Evict
// removes it and returns true: the next Fetch downloads it again.
func (c *Client) Evict(ref string) (bool, error) {
	if b, found := c.known(ref); found.isFile() {
		return c.cache.evict(fileCopy(b, found.Objects[0]))
	}
	return false, nil
}

// IsUsed reports whether the client has been asked about any bucket.
func (c *Client) IsUsed() bool { return len(c.allBuckets()) > 0 }

// Err returns the errors of the calls to Fetch that have failed, other than for an absent key.
func (c *Client) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(c.failures...)
}

func (c *Client) noteFailure(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	isRepeated := slices.ContainsFunc(c.failures, func(other error) bool { return other.Error() == err.Error() })
	if !errors.Is(err, fs.ErrNotExist) && !isRepeated {
		c.failures = append(c.failures, err)
	}
	return err
}

// Warnings names the buckets that were not asked, and whose files may therefore be out of date.
func (c *Client) Warnings() (warnings []string) {
	const warning = "the files of the bucket %s come from the cache, and may be out of date: %s"
	for _, b := range c.allBuckets() {
		b.mu.Lock()
		if b.stale && c.offline != offlineVariable {
			warnings = append(warnings, fmt.Sprintf(warning, b.name, b.away.reason))
		}
		b.mu.Unlock()
	}
	return warnings
}

// find returns what there is at a reference. Its errors name the reference, if that is well formed and so has no secret.
func (c *Client) find(ctx context.Context, ref string) (*bucket, listing, error) {
	at, err := parse(ref)
	if err != nil {
		return nil, listing{}, err
	}
	var found listing
	b, err := c.bucket(ctx, at.bucketName)
	if err == nil {
		found, err = c.lookUp(ctx, b, at.key)
	}
	if err == nil && !found.exists() {
		err = absentError{}
	}
	if err != nil {
		return nil, listing{}, fmt.Errorf("%s: %w", ref, err)
	}
	return b, found, nil
}

// bucket returns the client's knowledge of a bucket, which starts empty.
func (c *Client) bucket(ctx context.Context, name bucketName) (_ *bucket, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b := c.buckets[name]; b != nil {
		return b, nil
	}
	if c.cache == "" {
		return nil, errors.New("there is no folder for a cache: set XDG_CACHE_HOME or HOME")
	}
	if c.settings == nil {
		c.settings, err = loadSettings(ctx)
		if err != nil {
			return nil, err
		}
	}
	resolved := bucketName{endpoint: cmp.Or(name.endpoint, c.settings.endpoint), name: name.name}
	if err := checkEndpoint(resolved.endpoint); err != nil && resolved.endpoint != "" {
		return nil, err
	}

	b := &bucket{id: digest(resolved.endpoint, resolved.name), listings: map[string]listing{}, unwanted: map[string]bool{}}
	b.remote = newRemote(resolved, c.settings, c.progress, c.awaitNetwork)
	if c.offline != "" {
		b.away = &unreachableError{fmt.Sprintf("%s is set (%s=0 lets tutti ask buckets)", c.offline, offlineVariable)}
	}
	for _, other := range c.buckets {
		if other.id == b.id { // another spelling of it
			b = other
		}
	}
	c.buckets[name] = b
	return b, nil
}

// allBuckets returns the buckets that the client has been asked about, in a fixed order.
func (c *Client) allBuckets() []*bucket {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Compact(slices.SortedFunc(maps.Values(c.buckets), func(a, b *bucket) int { return cmp.Compare(a.id, b.id) }))
}
