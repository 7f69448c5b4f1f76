// Package v2codec is the wire format of the messages in package kserve, for the doors and the client alike.
//
// Over HTTP, ReadRequest and ReadResponse decode them, and RequestBody and ResponseBody encode them. Over gRPC,
// RequestFromProto, ResponseFromProto, RequestProto and ResponseProto do, and GRPC spares the copies. MarshalJSON and
// UnmarshalJSON carry the other messages of package pb over HTTP.
//
// Decoding checks every size against the bytes at hand before it allocates, and every error is a *kserve.Error.
//
// JSON has no NaN or infinity. A response writes them as the strings "NaN", "Infinity" and "-Infinity". These are read,
// and so are the bare words that Triton writes.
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

// Answer returns the response to r, given the model's outputs: those that r asks for, in the form that it asks for.
// Batched and labels, which go by output and may be nil, are for Classify.
func Answer(r *kserve.Request, outputs []kserve.Tensor, batched bool, labels map[string][]string) (*kserve.Response, error) {
	response := &kserve.Response{Model: r.Model, Version: r.Version, ID: r.ID}
	if len(r.Outputs) == 0 {
		response.Outputs = slices.Clone(outputs)
		for i := range outputs {
			response.Outputs[i].Binary = r.Binary
		}
	}
	for _, asked := range r.Outputs {
		at := slices.IndexFunc(outputs, func(t kserve.Tensor) bool { return t.Name == asked.Name })
		if at < 0 || outputs[at].Value.Absent() {
			return nil, invalidf("model %.80q has no output %.80q", r.Model, asked.Name)
		}
		out := outputs[at]
		out.Binary = asked.Binary
		if asked.Classes > 0 {
			var err error
			out.Value, err = Classify(out.Value, asked.Classes, batched, labels[asked.Name])
			if err != nil {
				return nil, within("output", asked.Name, err)
			}
		}
		response.Outputs = append(response.Outputs, out)
	}
	return response, nil
}

// spanOf returns the span that r gave for an output, or nil. A nil request gave none.
func spanOf(r *kserve.Request, name string) *kserve.Shared {
	if r != nil {
		for _, out := range r.Outputs {
			if out.Name == name {
				return out.Shared
			}
		}
	}
	return nil
}

// checkRequest refuses what no encoding of a request may hold.
func checkRequest(r *kserve.Request) error {
	for _, out := range r.Outputs {
		if out.Classes < 0 || out.Classes > 0 && out.Shared != nil {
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

func (b *budget) spend(dtype tensor.DType, count int) error {
	const stringHeader = 16
	size := count * cmp.Or(dtype.Size(), stringHeader)
	if size > b.left {
		return kserve.Errorf(kserve.TooLarge, "the decoded tensors take more than the limit of %d bytes", b.limit)
	}
	b.left -= size
	return nil
}
