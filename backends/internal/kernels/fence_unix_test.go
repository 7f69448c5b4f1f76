//go:build unix

package kernels

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// fenced returns a copy of values that begins or ends at a page which cannot be touched.
func fenced[T any](t *testing.T, values []T, atEnd bool) []T {
	t.Helper()
	if values == nil {
		return nil
	}
	page := os.Getpagesize()
	size := len(view[byte](values))
	whole, err := unix.Mmap(-1, 0, roundUp(size, page)+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(whole) })
	inner := whole[page : len(whole)-page]
	if err := unix.Mprotect(inner, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	if atEnd {
		inner = inner[len(inner)-size:]
	}
	copied := view[T](inner[:size])
	copy(copied, values)
	return copied
}
