//go:build !linux

package safetensors

func askForLargePages([]float32) {}
