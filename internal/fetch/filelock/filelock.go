// Package filelock lets one process at a time fill a place in a cache.
package filelock

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Lock takes the lock at path, which also excludes other goroutines and Python's filelock. If the lock is taken, Lock
// calls onWait, which may be nil, before it waits. A process that dies releases its locks.
func Lock(ctx context.Context, path string, onWait func()) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		if onWait != nil {
			onWait()
		}
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return func() { _ = lock.Close() }, nil
}

// IsFree reports whether the lock at path is certainly not taken.
func IsFree(path string) bool {
	lock := flock.New(path, flock.SetPermissions(0o666))
	defer func() { _ = lock.Close() }()
	locked, _ := lock.TryLock() // an error leaves it open who has the lock
	return locked
}
