// Package sharedlib opens shared libraries while the program runs, and calls their C functions.
package sharedlib

import (
	"fmt"
	"unsafe"
)

// A Library is a loaded shared library. It stays loaded until the process ends.
type Library struct {
	name   string
	handle uintptr
}

// Open loads the library at a path. Given a bare file name, it looks where the system's loader does.
func Open(name string) (Library, error) {
	handle, err := open(name)
	return Library{name: name, handle: handle}, err
}

// Bind points each Go function variable at the library's C function of that name.
func (l Library) Bind(functions map[string]any) error {
	for name, function := range functions {
		address, err := symbol(l.handle, name)
		if err != nil {
			return fmt.Errorf("%s has no function %s: %w", l.name, name, err)
		}
		BindAddress(function, address)
	}
	return nil
}

// Text copies a C string. A nil one is empty.
func Text(start *byte) string {
	length := 0
	for start != nil && *(*byte)(unsafe.Add(unsafe.Pointer(start), length)) != 0 {
		length++
	}
	return string(unsafe.Slice(start, length))
}
