//go:build !windows && !(cgo && (linux || darwin))

// A program that is built without cgo should stay static, and importing purego would link it dynamically.

package sharedlib

import "errors"

var errStatic = errors.New("this build cannot load shared libraries")

func open(string) (uintptr, error) { return 0, errStatic }

func symbol(uintptr, string) (uintptr, error) { return 0, errStatic }

// BindAddress is never reached, since no library can be opened.
func BindAddress(any, uintptr) { panic(errStatic) }
