package client

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/tutti-gateway/tutti/internal/fetch/scratch"
	"github.com/tutti-gateway/tutti/kserve"
)

// mapShared makes a POSIX shared-memory object and maps it. Calling remove takes away its key.
func mapShared(size int) (memory []byte, key string, remove func(), err error) {
	place, err := scratch.Reserve("/dev/shm")
	if err != nil {
		return nil, "", nil, noSharedMemory(err)
	}
	remove = func() { _ = place.Remove() }
	file, err := os.OpenFile(place.Path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		remove()
		return nil, "", nil, noSharedMemory(err)
	}
	defer file.Close() //nolint:errcheck // the mapping is what counts
	// Pages that were only promised would kill the process once /dev/shm is full.
	for err = syscall.EINTR; err == syscall.EINTR; { //nolint:errorlint // a bare errno
		err = syscall.Fallocate(int(file.Fd()), 0, 0, int64(size))
	}
	if err == nil {
		memory, err = syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	}
	if err != nil {
		remove()
		return nil, "", nil, kserve.Errorf(kserve.TooLarge, "shared memory has no room for %d bytes: %v", size, err)
	}
	return memory, "/" + filepath.Base(place.Path), remove, nil
}

func noSharedMemory(cause error) error {
	return &kserve.Error{Code: kserve.Unsupported, Message: "shared memory cannot be made here", Cause: cause}
}

func unmapShared(memory []byte) error { return syscall.Munmap(memory) }
