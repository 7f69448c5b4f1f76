//go:build !amd64

package kernels

func detect() []*InstructionSet { return nil }
