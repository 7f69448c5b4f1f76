//go:build cgo && (linux || darwin)

package sharedlib

import "github.com/ebitengine/purego"

func open(name string) (uintptr, error) {
	return purego.Dlopen(name, purego.RTLD_LAZY|purego.RTLD_LOCAL)
}

func symbol(handle uintptr, name string) (uintptr, error) { return purego.Dlsym(handle, name) }

// BindAddress points a Go function variable at the C function at an address.
func BindAddress(function any, address uintptr) { purego.RegisterFunc(function, address) }
