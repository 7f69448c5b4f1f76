package v2codec

import (
	"cmp"
	"slices"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// The limits on any one message.
const (
	maxNameBytes = 1024    // of a tensor's name, a parameter's key or an id
	maxDepth     = 100     // of JSON
	maxValues    = 1 << 20 // of a message other than an inference
	maxEmptySpan = 1 << 20 // of the other axes of a tensor with no elements, which no data vouches for
)

// checkRequest refuses what no encoding of a request may hold.
func checkRequest(r *kserve.Request) error {
	for _, out := range r.Outputs {
		classesInShared := out.Classes > 0 && out.Shared != nil
		if out.Classes < 0 || classesInShared {
			return invalidf("output %.80q: classification must be above 0, and cannot go to shared memory", out.Name)
		}
	}
	return cmp.Or(
		checkID(r.ID),
		checkReserved(r.Parameters),
		checkNames("input", r.Inputs, func(t kserve.Tensor) string { return t.Name }),
		checkNames("output", r.Outputs, func(o kserve.Output) string { return o.Name }))
}

func checkResponse(r *kserve.Response) error {
	return cmp.Or(checkID(r.ID), checkNames("output", r.Outputs, func(t kserve.Tensor) string { return t.Name }))
}

func checkID(id string) error {
	if len(id) > maxNameBytes {
		return invalidf("the id has %d bytes, and the limit is %d", len(id), maxNameBytes)
	}
	return nil
}

func checkNames[T any](role string, list []T, name func(T) string) error {
	if len(list) > kserve.MaxTensors {
		return tooMany(role + "s")
	}
	for i, item := range list {
		switch n := name(item); {
		case n == "" || len(n) > maxNameBytes:
			return invalidf("%s %d needs a name of 1 to %d bytes", role, i, maxNameBytes)
		case slices.ContainsFunc(list[:i], func(other T) bool { return name(other) == n }):
			return invalidf("%s %.80q is listed twice", role, n)
		}
	}
	return nil
}

func tooMany(what string) error {
	return invalidf("there are more %s than the limit of %d", what, kserve.MaxTensors)
}

// A budget is the memory that the tensors of one message may still take beyond the message itself.
type budget struct{ left, limit int }

func newBudget(maxBytes int) *budget {
	limit := cmp.Or(maxBytes, kserve.DefaultMaxBytes)
	return &budget{left: limit, limit: limit}
}

// spend takes the memory of count elements from the budget, or fails if it has less.
func (b *budget) spend(dtype tensor.DType, count int) error {
	const stringHeader = 16
	size := count * cmp.Or(dtype.Size(), stringHeader)
	if size > b.left {
		return kserve.Errorf(kserve.TooLarge, "the decoded tensors take more than the limit of %d bytes", b.limit)
	}
	b.left -= size
	return nil
}
