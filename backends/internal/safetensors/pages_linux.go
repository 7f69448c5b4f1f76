package safetensors

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// askForLargePages spares a table that is read at random most of its misses in the TLB. It is only advice.
func askForLargePages(values []float32) {
	const largePage = 2 << 20
	memory := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*cap(values))
	if len(memory) >= largePage {
		toPage := -uintptr(unsafe.Pointer(&memory[0])) % uintptr(os.Getpagesize())
		_ = unix.Madvise(memory[toPage:], unix.MADV_HUGEPAGE)
	}
}
