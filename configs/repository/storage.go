package repository

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/internal/fetch/s3"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// storage reads a repository's folders, whose paths are local ones or s3:// references.
// Of a bucket it downloads only what a model needs, and the rest is known from one listing.
type storage struct{ buckets *s3.Client }

// join returns the path of something in a folder.
func join(dir string, names ...string) string {
	if s3.IsRef(dir) {
		return s3.Join(dir, names...)
	}
	return filepath.Join(dir, filepath.Join(names...))
}

// open makes a repository ready to be read. Of one in a bucket it gets the listing, and the configs of all models at once.
func (s storage) open(ctx context.Context, dir string) error {
	if !s3.IsRef(dir) {
		return nil
	}
	info, err := s.buckets.Stat(ctx, dir)
	if err != nil {
		return err
	}
	if !info.IsDir {
		return fmt.Errorf("%s is a file: a config in a bucket must be the folder of a Triton repository", dir)
	}
	var downloads errgroup.Group
	downloads.SetLimit(s3.ParallelDownloads)
	names, _ := s.subfolders(dir) // a listing that has come cannot fail
	for _, name := range names {
		downloads.Go(func() error {
			_, _ = s.local(ctx, join(dir, name, configFile)) // a failure is its model's fault, which readFolder reports
			return nil
		})
	}
	return downloads.Wait()
}

// subfolders returns the names of the folders in dir. It follows links, and leaves out what is hidden.
func (s storage) subfolders(dir string) (names []string, err error) {
	if s3.IsRef(dir) {
		names = s.buckets.Known(dir).Subfolders
	} else {
		var entries []fs.DirEntry
		entries, err = os.ReadDir(dir)
		for _, entry := range entries {
			if s.isDir(filepath.Join(dir, entry.Name())) {
				names = append(names, entry.Name())
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name[0] == '.' }), err
}

func (s storage) exists(path string) bool {
	if s3.IsRef(path) {
		info := s.buckets.Known(path)
		return info.IsFile || info.IsDir
	}
	_, err := os.Stat(path)
	return err == nil
}

func (s storage) isDir(path string) bool {
	if s3.IsRef(path) {
		return s.buckets.Known(path).IsDir
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// local returns a path on this machine, after downloading a file or a folder if need be. The copy of a folder lacks the
// subfolders that are named in without.
func (s storage) local(ctx context.Context, path string, without ...string) (string, error) {
	if s3.IsRef(path) {
		return s.buckets.Fetch(ctx, path, without...)
	}
	return path, nil
}

// readText reads a text file. It refuses what is not a plain file, since a pipe would never end.
func (s storage) readText(ctx context.Context, path string, limit int64) ([]byte, error) {
	local, err := s.local(ctx, path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(local); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", path)
	}
	return textfile.Read(local, limit)
}

// discardUnserved lets the cache drop a model's other versions, which a bucket often keeps for ever.
func (f *folder) discardUnserved(served []int64) {
	for _, version := range f.versionDirs {
		if s3.IsRef(f.dir) && !slices.Contains(served, version) {
			f.storage.buckets.Discard(join(f.dir, strconv.FormatInt(version, 10)))
		}
	}
}

// fetchFiles finds on this machine what a version reads by its path: the files of its warm-up, and a Python model's folder.
// An ONNX model's step gets its own files.
func (m *Model) fetchFiles(ctx context.Context) (err error) {
	m.localDir = m.dir
	if m.isEnsemble() {
		return nil
	}
	lacksTensors := m.Config.GetInput() == nil || m.Config.GetOutput() == nil
	runsPython := m.Config.GetBackend() == pythonBackend && (m.binding == nil || lacksTensors)
	if runsPython && !m.lacksFile() {
		m.localDir, err = m.storage.local(ctx, m.dir, m.otherVersions()...)
	}
	m.warmupDir = join(m.dir, warmupFolder)
	if err == nil && m.binding == nil && m.Config.GetModelWarmup() != nil && m.storage.isDir(m.warmupDir) {
		m.warmupDir, err = m.storage.local(ctx, m.warmupDir)
	}
	return err
}

// otherVersions returns the names of the folders of the model's other versions.
func (m *Model) otherVersions() (names []string) {
	for _, version := range m.versionDirs {
		if name := strconv.FormatInt(version, 10); name != m.Version {
			names = append(names, name)
		}
	}
	return names
}
