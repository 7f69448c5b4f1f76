package worker

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tutti-gateway/tutti/backends/worker/internal/python"
	"github.com/tutti-gateway/tutti/dag"
)

// maxTracked bounds the files of a model whose changes are noticed.
const maxTracked = 4096

// trackFolder tells the site of the files that a model may read, so that a reload and the cache notice when one changes.
// It leaves out hidden names, Python's caches and environments, and the folders for which enter returns false.
func trackFolder(ctx context.Context, site *dag.Site, dir string, enter func(folder string) bool) {
	dir = absolute(dir)
	count := 0
	// With the separator, a folder that is a link is followed.
	_ = filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		path = filepath.Clean(path)
		if err != nil || path == dir {
			return nil //nolint:nilerr // the model will say so, if it needs what cannot be read
		}
		hidden := entry.Name()[0] == '.'
		if entry.IsDir() {
			if hidden || entry.Name() == "__pycache__" || isEnvironment(path) || !enter(path) {
				return fs.SkipDir
			}
			return nil
		}
		if hidden {
			return nil
		}
		_, _ = site.Path(ctx, path)
		count++
		if count == maxTracked {
			return fs.SkipAll
		}
		return nil
	})
}

// everyFolder lets trackFolder enter any folder.
func everyFolder(string) bool { return true }

func isEnvironment(folder string) bool {
	_, err := python.Find(folder)
	return err == nil
}

// absolute returns a path as an absolute one, or as it is if the working folder is unknown.
func absolute(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}

// CacheFolder returns the path of one of tutti's folders in the user's cache. Programs are run from there, so a folder
// that all users share cannot stand in for it.
func CacheFolder(name string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no folder for a cache: %w", err)
	}
	return filepath.Join(cache, "tutti", name), nil
}
