//go:build !unix

package socket

import "math"

func descriptorLimit() int { return math.MaxInt32 }
