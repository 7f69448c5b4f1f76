package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tutti-gateway/tutti/internal/fetch/filelock"
)

// A cache is the folder that huggingface_hub lays out like this, with REPO as models--OWNER--NAME:
//
//	REPO/blobs/ETAG             the content, named after its digest
//	REPO/snapshots/COMMIT/PATH  a link to the blob
//	REPO/refs/REVISION          the commit, with no line end
//	REPO/.no_exist/COMMIT/PATH  empty: the commit has no such file
//	.locks/REPO/ETAG.lock       held while the blob is written
type cache string

func repoFolder(f file) string { return "models--" + strings.Replace(f.repo, "/", "--", 1) }

func (c cache) inRepo(f file, parts ...string) string {
	return filepath.Join(string(c), repoFolder(f), filepath.Join(parts...))
}

func (c cache) blobPath(f file, etag string) string { return c.inRepo(f, "blobs", etag) }

func (c cache) snapshotPath(f file, commit string) string {
	return c.inRepo(f, "snapshots", commit, f.path)
}

func (c cache) absentPath(f file, commit string) string {
	return c.inRepo(f, ".no_exist", commit, f.path)
}

func (c cache) refPath(f file) string { return c.inRepo(f, "refs", f.revision) }

// lock takes one of the repository's locks, as huggingface_hub does.
func (c cache) lock(ctx context.Context, f file, name string, onWait func()) (func(), error) {
	return filelock.Lock(ctx, filepath.Join(string(c), ".locks", repoFolder(f), name+".lock"), onWait)
}

// commit returns the commit that is on record for a revision, or "".
func (c cache) commit(f file) string {
	text, _ := os.ReadFile(c.refPath(f))
	if commit := strings.TrimSpace(string(text)); sha1Syntax.MatchString(commit) {
		return commit
	}
	return ""
}

// setCommit puts a revision's commit on record, unless one is already.
func (c cache) setCommit(ctx context.Context, f file, commit string) error {
	if f.revision == commit || c.commit(f) != "" {
		return nil
	}
	unlock, err := c.lock(ctx, f, "refs", nil)
	if err != nil {
		return err
	}
	defer unlock()
	if c.commit(f) != "" {
		return nil
	}
	return createAtomically(c.refPath(f), func(w *os.File) error {
		_, err := w.WriteString(commit)
		return err
	})
}

// setAbsent records that a commit lacks a file.
func (c cache) setAbsent(f file, commit string) error {
	return createAtomically(c.absentPath(f, commit), func(*os.File) error { return nil })
}

// anyFile returns some file that the cache holds from a commit of f's repository.
func (c cache) anyFile(f file, commit string) (file, bool) {
	f.path = ""
	_ = fs.WalkDir(os.DirFS(c.snapshotPath(f, commit)), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type() == fs.ModeSymlink {
			f.path = path
			return fs.SkipAll
		}
		return nil
	})
	return f, f.path != ""
}

// evict removes the blob behind a snapshot's path if the blob is damaged, and reports whether it was.
func (c cache) evict(f file, path string) (bool, error) {
	target, err := os.Readlink(path)
	if err != nil {
		return false, nil // a plain copy has no digest in its name
	}
	etag := filepath.Base(target)
	blob := c.blobPath(f, etag)
	// The first look takes no lock, so that a sound file passes in a read-only cache.
	if err := verify(path, etag); !errors.Is(err, errDigest) {
		return false, err
	}
	unlock, err := c.lock(context.Background(), f, etag, nil)
	if err != nil {
		return false, fmt.Errorf("%s is damaged and cannot be removed: %w", blob, err)
	}
	defer unlock()
	if verify(path, etag) == nil {
		return true, nil // another process has replaced it since
	}
	return true, errors.Join(os.RemoveAll(blob), os.RemoveAll(path))
}
