package dag

import (
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// Traits are the properties that a step passes on to whatever runs it: its plan, or a step that wraps it.
type Traits struct {
	// Impure says that the same row may get different answers.
	Impure bool
	// Streams says that the step sends chunks through Request.Emit.
	Streams bool
	// Decoupled, with Streams, says that each chunk is a response of its own, and not a part of one answer.
	Decoupled bool
	// Parameters names the request parameters that the step reads.
	Parameters []string
	// AnyParameters says that the step reads whatever parameters it is sent.
	AnyParameters bool
	// IsRandom, if not nil, reports whether a request's parameters leave the answer to chance. Such an answer is never cached.
	IsRandom func(parameters map[string]any) bool
	// UnpackedSize, if not nil, is shown each input of the step's plan. For a compressed value, such as an image's file,
	// it returns the bytes that the step would make of it, and otherwise 0. Fewer such rows then run together.
	UnpackedSize func(value tensor.Tensor) int
	// CallsAny says that the step may run any plan of Scope.Siblings.
	CallsAny bool
	// SplitsTraffic says that chance decides which of several models answers a row.
	SplitsTraffic bool
}

// Merge returns the traits of something that runs both steps.
func (t Traits) Merge(other Traits) Traits {
	merged := Traits{
		Impure:        t.Impure || other.Impure,
		Streams:       t.Streams || other.Streams,
		Decoupled:     t.Decoupled || other.Decoupled,
		Parameters:    slices.Compact(slices.Sorted(slices.Values(slices.Concat(t.Parameters, other.Parameters)))),
		AnyParameters: t.AnyParameters || other.AnyParameters,
		IsRandom:      t.IsRandom,
		UnpackedSize:  t.UnpackedSize,
		CallsAny:      t.CallsAny || other.CallsAny,
		SplitsTraffic: t.SplitsTraffic || other.SplitsTraffic,
	}
	if other.IsRandom != nil {
		merged.IsRandom = func(parameters map[string]any) bool {
			return other.IsRandom(parameters) || t.IsRandom != nil && t.IsRandom(parameters)
		}
	}
	if merged.UnpackedSize == nil {
		merged.UnpackedSize = other.UnpackedSize
	}
	return merged
}
