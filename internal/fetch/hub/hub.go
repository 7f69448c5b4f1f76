// Package hub fetches hf://OWNER/NAME[@REVISION]/PATH files into the standard Hugging Face cache,
// which it shares with Python's huggingface_hub.
//
// A revision means the commit that the cache first saw for it. So a cached file needs no network call,
// and a tokenizer fetched today matches the weights fetched last month.
//
// Start at Client.Fetch. cache.go has the layout on disk, remote.go the protocol, and revision.go the choice of commit.
package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/tutti-gateway/tutti/internal/fetch/progress"
)

// ErrUnreachable means that a file is not in the cache and the hub cannot be asked for it.
var ErrUnreachable = errors.New("the hub cannot be reached")

// absentError is fs.ErrNotExist, in words that do not suggest a local file.
type absentError struct{}

func (absentError) Error() string        { return "the repository has no such file" }
func (absentError) Is(target error) bool { return target == fs.ErrNotExist }

// A Client reads and fills the cache. It is safe for concurrent use, also beside other processes.
// A Client keeps to the first commit that it sees for a revision, even if another program moves the cache on.
type Client struct {
	cache           cache
	remote          *remote
	progress        io.Writer
	commits         sync.Map // revisionKey to commit
	pendingAbsences sync.Map // the files that were found absent before their revision's commit was known
}

// AwaitNetwork has the client retry its first connection too, as to a proxy or a mirror that is still starting. Call
// AwaitNetwork before the client is used.
func (c *Client) AwaitNetwork() { c.remote.http.AwaitNetwork = true }

// Fetch returns the path of a file in its snapshot folder, and downloads it first if need be.
// The error is fs.ErrNotExist if the repository lacks the file, and ErrUnreachable if the hub is away.
func (c *Client) Fetch(ctx context.Context, ref string) (path string, err error) {
	defer prefixError(&err, ref)
	f, err := parse(ref)
	if err != nil {
		return "", err
	}
	if path, err := c.findCached(f); path != "" || err != nil {
		return path, err
	}

	meta, err := c.fetchMetadata(ctx, f)
	if errors.Is(err, fs.ErrNotExist) {
		c.recordAbsent(ctx, f, meta.commit)
	}
	if err != nil {
		return "", err
	}

	err = c.cache.setCommit(ctx, f, meta.commit)
	if err == nil {
		err = c.download(ctx, f, meta)
	}
	if _, isLocal := errors.AsType[*fs.PathError](err); isLocal {
		// Not wrapped: a missing local folder must not read as a file that the repository lacks.
		return "", fmt.Errorf("cannot write to the cache (set HF_HOME to move it): %s", err.Error())
	}
	if err != nil {
		return "", err
	}
	c.recordPendingAbsences(ctx, f)
	return c.cache.snapshotPath(f, meta.commit), nil
}

// Peek opens a file for reading parts of it: the cached file if it is there, and otherwise a reader
// that asks the hub for ranges under ctx and stores nothing. Its errors are those of Fetch.
func (c *Client) Peek(ctx context.Context, ref string) (_ *io.SectionReader, _ io.Closer, err error) {
	defer prefixError(&err, ref)
	f, err := parse(ref)
	if err != nil {
		return nil, nil, err
	}
	path, err := c.findCached(f)
	if err != nil {
		return nil, nil, err
	}
	if path != "" {
		return openSection(path)
	}

	meta, err := c.fetchMetadata(ctx, f)
	if err != nil {
		return nil, nil, err
	}
	if meta.source.Size < 0 {
		return nil, nil, fmt.Errorf("%w: it does not tell the file's size", ErrUnreachable)
	}
	reader, closer := c.remote.http.OpenRanges(ctx, meta.source, markUnreachable)
	return reader, closer, nil
}

// Evict checks a cached file against the digest that it is stored under. If the file is damaged, Evict removes it,
// tells the user and returns true: the next Fetch downloads it again.
func (c *Client) Evict(ref string) (_ bool, err error) {
	defer prefixError(&err, ref)
	f, err := parse(ref)
	if err != nil {
		return false, err
	}
	path, _ := c.findCached(f) // a file that is known to be absent has nothing to evict
	if path == "" {
		return false, nil
	}
	removed, err := c.cache.evict(f, path)
	if removed {
		progress.Say(c.progress, "Removed %s from the cache: it does not match its digest", f)
	}
	return removed, err
}

// findCached returns the path of a file from the cache alone, or "" and no error if the cache knows nothing of it.
func (c *Client) findCached(f file) (string, error) {
	commit := c.commit(f)
	if commit == "" {
		return "", nil
	}
	if path := c.cache.snapshotPath(f, commit); isFile(path) {
		return path, nil
	}
	if isFile(c.cache.absentPath(f, commit)) {
		return "", absentError{}
	}
	return "", nil
}

// prefixError puts a reference before an error, if there is one.
func prefixError(err *error, ref string) {
	if *err != nil {
		*err = fmt.Errorf("%s: %w", ref, *err)
	}
}
