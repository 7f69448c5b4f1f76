// Package hub fetches hf://OWNER/NAME[@REVISION]/PATH files into the standard Hugging Face cache,
// which it shares with Python's huggingface_hub.
//
// A revision means the commit that the cache first saw for it. So a cached file needs no network call,
// and a tokenizer fetched today matches the weights fetched last month.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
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
// It keeps to the first commit that it sees for a revision, even if another program moves the cache on.
type Client struct {
	cache    cache
	remote   *remote
	progress io.Writer
	commits  sync.Map // [2]string{repo, revision} to commit
	undated  sync.Map // the files found absent before their revision's commit was known
}

// AwaitNetwork has the client retry also its first connection, as to a proxy or a mirror that is still starting.
// It must be called before the client is used.
func (c *Client) AwaitNetwork() { c.remote.http.AwaitNetwork = true }

// Fetch returns the path of a file in its snapshot folder, and downloads it first if need be.
// The error is fs.ErrNotExist if the repository lacks the file, and ErrUnreachable if the hub is away.
func (c *Client) Fetch(ctx context.Context, ref string) (path string, err error) {
	defer nameRef(&err, ref)
	f, err := parse(ref)
	if err != nil {
		return "", err
	}
	if path, err := c.cached(f); path != "" || err != nil {
		return path, err
	}
	meta, err := c.describe(ctx, f)
	if errors.Is(err, fs.ErrNotExist) {
		c.noteAbsent(ctx, f, meta.commit)
	}
	if err != nil {
		return "", err
	}
	err = c.cache.setCommit(ctx, f, meta.commit)
	if err == nil {
		err = c.download(ctx, f, meta)
	}
	if local := (*fs.PathError)(nil); errors.As(err, &local) {
		// Not wrapped: a missing local folder must not read as a file that the repository lacks.
		return "", fmt.Errorf("cannot write to the cache (set HF_HOME to move it): %s", err.Error())
	}
	if err != nil {
		return "", err
	}
	c.dateAbsences(ctx, f)
	return c.cache.snapshot(f, meta.commit), nil
}

// noteAbsent records that a commit lacks a file. In a read-only cache that fails, and only costs the question again.
func (c *Client) noteAbsent(ctx context.Context, f file, commit string) {
	if commit == "" {
		c.undated.Store(f, nil)
	} else if c.cache.setCommit(ctx, f, commit) == nil {
		_ = c.cache.setAbsent(f, commit)
	}
}

// dateAbsences asks again for the files that a mirror called absent without naming a commit,
// now that f's is known. One run online is then enough for the next to work offline.
func (c *Client) dateAbsences(ctx context.Context, f file) {
	for key := range c.undated.Range {
		if other := key.(file); other.repo == f.repo && other.revision == f.revision {
			c.undated.Delete(other)
			if meta, err := c.describe(ctx, other); errors.Is(err, fs.ErrNotExist) {
				c.noteAbsent(ctx, other, meta.commit)
			}
		}
	}
}

// Peek opens a file for reading parts of it: the cached file if it is there, and otherwise a reader
// that asks the hub for ranges under ctx and stores nothing. Its errors are those of Fetch.
func (c *Client) Peek(ctx context.Context, ref string) (_ *io.SectionReader, _ io.Closer, err error) {
	defer nameRef(&err, ref)
	f, err := parse(ref)
	if err != nil {
		return nil, nil, err
	}
	path, err := c.cached(f)
	if err != nil {
		return nil, nil, err
	}
	if path != "" {
		return openSection(path)
	}
	meta, err := c.describe(ctx, f)
	if err != nil {
		return nil, nil, err
	}
	if meta.source.Size < 0 {
		return nil, nil, fmt.Errorf("%w: it does not tell the file's size", ErrUnreachable)
	}
	ctx, cancel := context.WithCancel(ctx)
	r := &rangeReader{ctx: ctx, cancel: cancel, http: c.remote.http, source: meta.source}
	return io.NewSectionReader(r, 0, meta.source.Size), r, nil
}

// Evict checks a cached file against the digest that it is stored under. If the file is damaged,
// Evict removes it, says so and returns true: the next Fetch downloads it again.
func (c *Client) Evict(ref string) (_ bool, err error) {
	defer nameRef(&err, ref)
	f, err := parse(ref)
	if err != nil {
		return false, err
	}
	path, _ := c.cached(f) // a file that is known to be absent has nothing to evict
	if path == "" {
		return false, nil
	}
	removed, err := c.cache.evict(f, path)
	if removed {
		progress.Say(c.progress, "Removed %s from the cache: it does not match its digest", f)
	}
	return removed, err
}

// commit returns the commit that a file's revision stands for, or "" if only the hub knows.
func (c *Client) commit(f file) string {
	if sha1Syntax.MatchString(f.revision) {
		return f.revision
	}
	if commit, ok := c.commits.Load([2]string{f.repo, f.revision}); ok {
		return commit.(string)
	}
	if commit := c.cache.commit(f); commit != "" {
		return c.pin(f, commit)
	}
	return ""
}

// pin ties a revision to a commit unless it is tied already, and returns the one that holds.
func (c *Client) pin(f file, commit string) string {
	first, _ := c.commits.LoadOrStore([2]string{f.repo, f.revision}, commit)
	return first.(string)
}

// cached answers from the cache alone. It returns "" and no error if the cache does not know.
func (c *Client) cached(f file) (string, error) {
	commit := c.commit(f)
	if commit == "" {
		return "", nil
	}
	if path := c.cache.snapshot(f, commit); isFile(path) {
		return path, nil
	}
	if isFile(c.cache.absent(f, commit)) {
		return "", absentError{}
	}
	return "", nil
}

// describe asks the hub about a file at its revision's commit.
// Beside an error, the result has a commit only if the file is certainly absent from that commit.
func (c *Client) describe(ctx context.Context, f file) (metadata, error) {
	commit := c.commit(f)
	meta, err := c.remote.head(ctx, f, cmp.Or(commit, f.revision))
	if commit == "" {
		if meta.commit != "" && c.pin(f, cmp.Or(c.commit(f), meta.commit)) != meta.commit {
			return c.describe(ctx, f) // the branch moved between another caller's question and ours
		}
		return meta, err
	}
	if errors.Is(err, fs.ErrNotExist) && meta.commit == "" {
		// A mirror's bare 404 may mean the file or the commit. A file that the commit has tells which.
		if known, ok := c.cache.anyFile(f, commit); ok {
			switch _, other := c.remote.head(ctx, known, commit); {
			case other == nil:
				meta.commit = commit
			case errors.Is(other, fs.ErrNotExist):
				err = errNoRevision
			default:
				err = other
			}
		}
	}
	switch {
	case errors.Is(err, errNoRevision) && commit != f.revision:
		return metadata{}, fmt.Errorf("the hub no longer has commit %s, which the cache holds for %s: delete %s to move to the newest",
			commit, f.revision, c.cache.ref(f))
	case meta.commit != "" && meta.commit != commit:
		return metadata{}, fmt.Errorf("asked for commit %s, the hub answered with %s: check HF_ENDPOINT", commit, meta.commit)
	}
	return meta, err
}

func nameRef(err *error, ref string) {
	if *err != nil {
		*err = fmt.Errorf("%s: %w", ref, *err)
	}
}

func openSection(path string) (*io.SectionReader, io.Closer, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	return io.NewSectionReader(f, 0, info.Size()), f, nil
}
