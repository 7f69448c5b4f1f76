//go:build !amd64 || purego

package pixels

func mixColumnsVector(_, _ Image, _ taps) int { return 0 }

func mixRowsVector(_, _ []byte, _ []int32) bool { return false }
