package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
)

// commit returns the commit that a file's revision stands for, or "" if only the hub knows.
func (c *Client) commit(f file) string {
	if sha1Syntax.MatchString(f.revision) {
		return f.revision
	}
	if commit, ok := c.commits.Load(f.revisionKey()); ok {
		return commit.(string)
	}
	if commit := c.cache.commit(f); commit != "" {
		return c.pinCommit(f, commit)
	}
	return ""
}

// pinCommit ties a revision to a commit unless it is tied already, and returns the commit that it is tied to.
func (c *Client) pinCommit(f file, commit string) string {
	first, _ := c.commits.LoadOrStore(f.revisionKey(), commit)
	return first.(string)
}

// fetchMetadata asks the hub about a file at its revision's commit.
// Beside an error, the result has a commit only if the file is certainly absent from that commit.
func (c *Client) fetchMetadata(ctx context.Context, f file) (metadata, error) {
	if commit := c.commit(f); commit != "" {
		return c.fetchMetadataAt(ctx, f, commit)
	}
	meta, err := c.remote.head(ctx, f, f.revision)
	if meta.commit == "" {
		return meta, err
	}
	if pinned := c.pinCommit(f, cmp.Or(c.commit(f), meta.commit)); pinned != meta.commit {
		return c.fetchMetadataAt(ctx, f, pinned) // the branch moved between another caller's request and this one
	}
	return meta, err
}

// fetchMetadataAt is fetchMetadata for a revision whose commit is known.
func (c *Client) fetchMetadataAt(ctx context.Context, f file, commit string) (metadata, error) {
	meta, err := c.remote.head(ctx, f, commit)
	if errors.Is(err, fs.ErrNotExist) && meta.commit == "" {
		meta, err = c.explainNotFound(ctx, f, commit)
	}
	switch {
	case errors.Is(err, errNoRevision) && commit != f.revision:
		return metadata{}, fmt.Errorf(
			"the hub no longer has commit %s, which the cache holds for %s: delete %s to move to the newest",
			commit, f.revision, c.cache.refPath(f))
	case meta.commit != "" && meta.commit != commit:
		return metadata{}, fmt.Errorf("asked for commit %s, the hub answered with %s: check HF_ENDPOINT", commit, meta.commit)
	}
	return meta, err
}

// explainNotFound finds out whether a mirror's bare 404 meant the file or the commit, by asking for a file that the
// commit is known to have. It always returns an error, beside which the result is as for fetchMetadata.
func (c *Client) explainNotFound(ctx context.Context, f file, commit string) (metadata, error) {
	known, ok := c.cache.anyFile(f, commit)
	if !ok {
		return metadata{}, absentError{}
	}
	_, err := c.remote.head(ctx, known, commit)
	switch {
	case err == nil:
		return metadata{commit: commit}, absentError{}
	case errors.Is(err, fs.ErrNotExist):
		return metadata{}, errNoRevision
	default:
		return metadata{}, err
	}
}

// recordAbsent records that a commit lacks a file. If the commit is not known, the record waits for
// recordPendingAbsences. In a read-only cache nothing is recorded, and the hub is asked again next time.
func (c *Client) recordAbsent(ctx context.Context, f file, commit string) {
	if commit == "" {
		c.pendingAbsences.Store(f, nil)
		return
	}
	if c.cache.setCommit(ctx, f, commit) == nil {
		_ = c.cache.setAbsent(f, commit)
	}
}

// recordPendingAbsences asks again for the files that a mirror called absent without naming a commit, once the commit
// of f's revision is known. One run online is then enough for the next to work offline.
func (c *Client) recordPendingAbsences(ctx context.Context, f file) {
	for key := range c.pendingAbsences.Range {
		absent := key.(file)
		if absent.revisionKey() != f.revisionKey() {
			continue
		}
		c.pendingAbsences.Delete(absent)
		if meta, err := c.fetchMetadata(ctx, absent); errors.Is(err, fs.ErrNotExist) {
			c.recordAbsent(ctx, absent, meta.commit)
		}
	}
}
