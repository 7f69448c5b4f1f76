package hub

import (
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const partialSuffix = ".incomplete"

var errDigest = errors.New("the content does not match its digest")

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

// createAtomically makes a file appear whole or not at all. Its permissions follow the umask, since caches are shared.
func createAtomically(path string, write func(*os.File) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	partial, err := os.Create(path + "." + rand.Text()[:8] + partialSuffix)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	err = write(partial)
	if err == nil {
		err = partial.Sync()
	}
	if err := errors.Join(err, partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}

// removePartials clears what killed processes left of a blob. The caller holds the blob's lock.
func removePartials(blob string) {
	dir, etag := filepath.Split(blob)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), etag+".") && strings.HasSuffix(entry.Name(), partialSuffix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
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
	var digest hash.Hash
	switch {
	case sha256Syntax.MatchString(etag):
		digest = sha256.New()
	case sha1Syntax.MatchString(etag):
		digest = sha1.New()
		_, _ = fmt.Fprintf(digest, "blob %d\x00", r.Size())
	default:
		return nil
	}
	if _, err := io.Copy(digest, r); err != nil {
		return err
	}
	if sum := hex.EncodeToString(digest.Sum(nil)); sum != etag {
		return fmt.Errorf("%w: got %s, expected %s", errDigest, sum, etag)
	}
	return nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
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
