//go:build !unix

package kernels

import (
	"slices"
	"testing"
)

func fenced[T any](_ *testing.T, values []T, _ bool) []T { return slices.Clone(values) }
