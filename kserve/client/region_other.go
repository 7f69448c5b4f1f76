//go:build !linux

package client

import "github.com/tutti-gateway/tutti/kserve"

func mapShared(int) (memory []byte, key string, remove func(), err error) {
	return nil, "", nil, kserve.Errorf(kserve.Unsupported, "shared memory needs Linux")
}

func unmapShared([]byte) error { return nil }
