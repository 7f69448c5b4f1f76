package python

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/tutti-gateway/tutti/internal/fetch/scratch"
)

// Unpack returns the folder of an environment. An environment in an archive, as conda-pack makes them, is unpacked
// once into a folder of the cache.
func Unpack(ctx context.Context, path string, cacheFolder func(name string) (string, error)) (string, error) {
	info, err := os.Stat(path)
	if err != nil || info.IsDir() {
		return path, err
	}
	cache, err := cacheFolder("environments")
	if err != nil {
		return "", err
	}
	// The folder outlives this process, so its name leaves out the device and inode that filestamp.Of has. Those differ
	// from one container to the next, and each would unpack a copy of its own.
	sum := sha256.Sum256(fmt.Appendln(nil, path, info.Size(), info.ModTime().UnixNano()))
	dir := filepath.Join(cache, fmt.Sprintf("%x", sum[:12]))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}

	if err := os.MkdirAll(cache, 0o700); err != nil {
		return "", err
	}
	partial, err := scratch.NewFolder(cache)
	if err != nil {
		return "", err
	}
	defer partial.Remove() //nolint:errcheck // the folder is gone if all went well
	if err := extract(ctx, path, partial.Path); err != nil {
		return "", fmt.Errorf("unpacking %s, which must be a .tar.gz: %w", path, err)
	}
	if err := os.Rename(partial.Path, dir); err != nil && !errors.Is(err, os.ErrExist) { // another model may have been faster
		return "", err
	}
	return dir, nil
}

// extract unpacks a .tar.gz into dir. No entry can write outside dir.
func extract(ctx context.Context, archive, dir string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // it is only read
	plain, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close() //nolint:errcheck // it holds no data

	for entries := tar.NewReader(plain); ctx.Err() == nil; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := extractEntry(root, entry, entries); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func extractEntry(root *os.Root, entry *tar.Header, content io.Reader) error {
	if err := root.MkdirAll(filepath.Dir(entry.Name), 0o755); err != nil {
		return err
	}
	switch entry.Typeflag {
	case tar.TypeSymlink:
		return root.Symlink(entry.Linkname, entry.Name)
	case tar.TypeLink:
		return root.Link(entry.Linkname, entry.Name)
	case tar.TypeReg:
		file, err := root.OpenFile(entry.Name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, entry.FileInfo().Mode().Perm())
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		// With another time, Python would compile each module again.
		return errors.Join(err, file.Close(), root.Chtimes(entry.Name, entry.ModTime, entry.ModTime))
	}
	return nil
}
