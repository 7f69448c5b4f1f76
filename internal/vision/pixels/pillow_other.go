//go:build !amd64 || purego

package pixels

func mixColumnsQuickly(_, _ Image, _ taps) int { return 0 }

func mixRowsQuickly(_, _ []byte, _ []int32) bool { return false }
