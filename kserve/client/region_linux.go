package client

import (
	"os"
	"syscall"

	"github.com/tutti-gateway/tutti/kserve"
)

// mapShared makes a POSIX shared-memory object and maps it. Calling remove takes away its name.
func mapShared(name string, size int) (memory []byte, remove func(), err error) {
	path := "/dev/shm/" + name
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, nil, &kserve.Error{Code: kserve.Unsupported, Message: "shared memory cannot be made here", Cause: err}
	}
	defer file.Close() //nolint:errcheck // the mapping is what counts
	remove = func() { _ = os.Remove(path) }
	// Pages that were only promised would kill the process once /dev/shm is full.
	for err = syscall.EINTR; err == syscall.EINTR; { //nolint:errorlint // a bare errno
		err = syscall.Fallocate(int(file.Fd()), 0, 0, int64(size))
	}
	if err == nil {
		memory, err = syscall.Mmap(int(file.Fd()), 0, size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	}
	if err != nil {
		remove()
		return nil, nil, kserve.Errorf(kserve.TooLarge, "shared memory has no room for %d bytes: %v", size, err)
	}
	return memory, remove, nil
}

func unmapShared(memory []byte) error { return syscall.Munmap(memory) }
