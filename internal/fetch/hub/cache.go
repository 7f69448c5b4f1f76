package hub

import (
	"context"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tutti-gateway/tutti/internal/fetch/filelock"
)

const partSuffix = ".incomplete"

var errDigest = errors.New("the content does not match its digest")

// A cache is the folder that huggingface_hub lays out like this, with REPO as models--OWNER--NAME:
//
//	REPO/blobs/ETAG             the content, named after its digest
//	REPO/snapshots/COMMIT/PATH  a link to the blob
//	REPO/refs/REVISION          the commit, with no line end
//	REPO/.no_exist/COMMIT/PATH  empty: the commit has no such file
//	.locks/REPO/ETAG.lock       held while the blob is written
type cache string

func repoFolder(f file) string { return "models--" + strings.Replace(f.repo, "/", "--", 1) }

func (c cache) in(f file, parts ...string) string {
	return filepath.Join(string(c), repoFolder(f), filepath.Join(parts...))
}

func (c cache) blob(f file, etag string) string       { return c.in(f, "blobs", etag) }
func (c cache) snapshot(f file, commit string) string { return c.in(f, "snapshots", commit, f.path) }
func (c cache) absent(f file, commit string) string   { return c.in(f, ".no_exist", commit, f.path) }
func (c cache) ref(f file) string                     { return c.in(f, "refs", f.revision) }

func (c cache) lock(ctx context.Context, f file, name string, waiting func()) (func(), error) {
	return filelock.Lock(ctx, filepath.Join(string(c), ".locks", repoFolder(f), name+".lock"), waiting)
}

// commit returns the commit that is on record for a revision, or "".
func (c cache) commit(f file) string {
	text, _ := os.ReadFile(c.ref(f))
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
	return create(c.ref(f), func(w *os.File) error {
		_, err := w.WriteString(commit)
		return err
	})
}

func (c cache) setAbsent(f file, commit string) error {
	return create(c.absent(f, commit), func(*os.File) error { return nil })
}

// anyFile returns some file that the cache holds from a commit of f's repository.
func (c cache) anyFile(f file, commit string) (file, bool) {
	f.path = ""
	_ = fs.WalkDir(os.DirFS(c.snapshot(f, commit)), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type() == fs.ModeSymlink {
			f.path = path
			return fs.SkipAll
		}
		return nil
	})
	return f, f.path != ""
}

// evict removes the blob behind a snapshot's path if it is damaged.
func (c cache) evict(f file, path string) (bool, error) {
	target, err := os.Readlink(path)
	if err != nil {
		return false, nil // a plain copy has no digest in its name
	}
	etag := filepath.Base(target)
	blob := c.blob(f, etag)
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

// link makes a blob appear at a snapshot's path. The caller holds the blob's lock.
func link(blob, path string) error {
	target, err := filepath.Rel(filepath.Dir(path), blob)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if isFile(path) {
		return nil // a link that dangled has its blob again
	}
	_ = os.Remove(path)
	if os.Symlink(target, path) == nil {
		return nil
	}
	// Where there are no links, as on Windows by default, the snapshot holds the file itself.
	return os.Rename(blob, path)
}

// create makes a file appear whole or not at all. Its permissions follow the umask, since caches are shared.
func create(path string, write func(*os.File) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	part, err := os.Create(path + "." + rand.Text()[:8] + partSuffix)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(part.Name()) }()
	err = write(part)
	if err == nil {
		err = part.Sync()
	}
	if err := errors.Join(err, part.Close()); err != nil {
		return err
	}
	return os.Rename(part.Name(), path)
}

// removeParts clears what killed processes left of a blob. The caller holds the blob's lock.
func removeParts(blob string) {
	dir, etag := filepath.Split(blob)
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), etag+".") && strings.HasSuffix(e.Name(), partSuffix) {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}

// verify checks a file against its ETag: SHA-256 for a large file, the git object id for a small one.
// A mirror's ETag of any other form is no digest, and passes.
func verify(path, etag string) error {
	r, closer, err := openSection(path)
	if err != nil {
		return err
	}
	defer func() { _ = closer.Close() }()
	var h hash.Hash
	switch {
	case sha256Syntax.MatchString(etag):
		h = sha256.New()
	case sha1Syntax.MatchString(etag):
		h = sha1.New()
		_, _ = fmt.Fprintf(h, "blob %d\x00", r.Size())
	default:
		return nil
	}
	if _, err := io.Copy(h, r); err != nil {
		return err
	}
	if sum := hex.EncodeToString(h.Sum(nil)); sum != etag {
		return fmt.Errorf("%w: got %s, expected %s", errDigest, sum, etag)
	}
	return nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
