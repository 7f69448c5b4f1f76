package sharedlib

import (
	"syscall"

	"github.com/ebitengine/purego"
)

func open(name string) (uintptr, error) {
	handle, err := syscall.LoadLibrary(name)
	return uintptr(handle), err
}

func symbol(handle uintptr, name string) (uintptr, error) {
	return syscall.GetProcAddress(syscall.Handle(handle), name)
}

// BindAddress points a Go function variable at the C function at an address.
func BindAddress(function any, address uintptr) { purego.RegisterFunc(function, address) }
