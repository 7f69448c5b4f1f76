// Package v2codec is the wire format of the messages in package kserve, for the doors and the client alike.
//
// Over HTTP, ReadRequest and ReadResponse decode them, and RequestBody and ResponseBody encode them. Over gRPC,
// RequestFromProto, ResponseFromProto, RequestProto and ResponseProto do, under the codec GRPC. MarshalJSON and
// UnmarshalJSON carry the other messages of package pb over HTTP.
//
// Decoding checks every size against the bytes at hand before it allocates, and every error is a *kserve.Error.
//
// JSON has no NaN or infinity. A response writes them as the strings "NaN", "Infinity" and "-Infinity". These are read,
// and so are the bare words that Triton writes.
package v2codec

import (
	"slices"

	"github.com/tutti-gateway/tutti/kserve"
)

// Answer returns the response to r, given the model's outputs: those that r asks for, in the form that it asks for.
// batched and labels are passed to Classify. labels has those of each output by its name, and may be nil.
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
				return nil, aboutTensor("output", asked.Name, err)
			}
		}
		response.Outputs = append(response.Outputs, out)
	}
	return response, nil
}

// spanOf returns the span of shared memory that r gave for an output, or nil. A nil request gave none.
func spanOf(r *kserve.Request, name string) *kserve.Shared {
	if r == nil {
		return nil
	}
	for _, out := range r.Outputs {
		if out.Name == name {
			return out.Shared
		}
	}
	return nil
}
