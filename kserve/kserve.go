// Package kserve is the wire format of the KServe v2 inference protocol, with Triton's extensions, for servers and
// clients alike.
//
// Request and Response are the same whatever carries them. Over HTTP, ReadRequest and ReadResponse decode them and
// their Body methods encode them. Over gRPC, RequestFromProto, ResponseFromProto and their Proto methods do, and Codec
// spares the copies. All other messages are those of package pb, which MarshalJSON and UnmarshalJSON carry over HTTP.
//
// Decoding checks every size against the bytes at hand before it allocates, and every error is an *Error. Decoded
// tensors share the memory of the message, and BYTES decode as tensor.Bytes: see Text.
//
// JSON has no NaN or infinity. A response writes them as the strings "NaN", "Infinity" and "-Infinity". These are read,
// and so are the bare words that Triton writes. Only little-endian machines are supported.
package kserve

import (
	"cmp"
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// The limits on any one message.
const (
	// DefaultMaxBytes stands wherever a limit in bytes is given as 0.
	DefaultMaxBytes = 64 << 20
	// MaxTensors is the most inputs, and the most outputs.
	MaxTensors = 1024
	// MaxParameters is the most parameters of a message or of one of its tensors.
	MaxParameters = 128

	maxNameBytes = 1024    // of a tensor's name, a parameter's key or an id
	maxDepth     = 100     // of JSON
	maxValues    = 1 << 20 // of a message other than an inference
	maxEmptySpan = 1 << 20 // of the other axes of a tensor with no elements, which no data vouches for
)

// A Request asks a model for one inference.
type Request struct {
	Model      string
	Version    string // empty for the one that the server chooses
	ID         string // comes back in the response
	Parameters Parameters
	Inputs     []Tensor
	Outputs    []Output // empty for all
	// Binary asks for all outputs in the binary extension, over HTTP. It counts only where Outputs is empty.
	Binary bool
}

// A Response holds a model's outputs, in any order.
type Response struct {
	Model      string
	Version    string
	ID         string
	Parameters Parameters
	Outputs    []Tensor
}

// A Tensor is an input or an output, whole: a batch axis is part of its shape.
type Tensor struct {
	Name       string
	Value      tensor.Tensor
	Parameters Parameters
	// Binary puts the elements in the binary extension and not in JSON, over HTTP.
	Binary bool
	// Shared says where the elements lie if they are in shared memory. Value is then absent.
	Shared *Shared
}

// An Output is one that a request asks for.
type Output struct {
	Name       string
	Parameters Parameters
	// Binary asks for the elements in the binary extension, over HTTP.
	Binary bool
	// Classes asks for that many of the highest elements in place of the tensor: see Classify.
	Classes int
	// Shared asks the server to write the elements there. Its Type is unused.
	Shared *Shared
}

// Shared is a span of a shared-memory region that is registered with the server. Only clients use it: a request that
// names a region is refused when it is decoded.
type Shared struct {
	Region       string
	Offset, Size int
	Type         tensor.Type
}

// Input returns the value of an input, which is absent if the request lacks it.
func (r *Request) Input(name string) tensor.Tensor { return find(r.Inputs, name).Value }

// Output returns the value of an output, which is absent if the response lacks it or it is in shared memory.
func (r *Response) Output(name string) tensor.Tensor { return find(r.Outputs, name).Value }

func find(tensors []Tensor, name string) Tensor {
	if i := slices.IndexFunc(tensors, func(t Tensor) bool { return t.Name == name }); i >= 0 {
		return tensors[i]
	}
	return Tensor{}
}

// Answer returns the response to r, given the model's outputs: those that r asks for, in the form that it asks for.
// Batched and labels, which go by output and may be nil, are for Classify.
func (r *Request) Answer(outputs []Tensor, batched bool, labels map[string][]string) (*Response, error) {
	response := &Response{Model: r.Model, Version: r.Version, ID: r.ID}
	if len(r.Outputs) == 0 {
		response.Outputs = slices.Clone(outputs)
		for i := range outputs {
			response.Outputs[i].Binary = r.Binary
		}
	}
	for _, asked := range r.Outputs {
		out := find(outputs, asked.Name)
		if out.Value.Absent() {
			return nil, invalid("model %.80q has no output %.80q", r.Model, asked.Name)
		}
		if out.Binary = asked.Binary; asked.Classes > 0 {
			var err error
			if out.Value, err = Classify(out.Value, asked.Classes, batched, labels[asked.Name]); err != nil {
				return nil, within("output", asked.Name, err)
			}
		}
		response.Outputs = append(response.Outputs, out)
	}
	return response, nil
}

// shared returns the span that r gave for an output, or nil. A nil request gave none.
func (r *Request) shared(name string) *Shared {
	if r != nil {
		for _, out := range r.Outputs {
			if out.Name == name {
				return out.Shared
			}
		}
	}
	return nil
}

// check refuses what no encoding of a request may hold.
func (r *Request) check() error {
	for _, out := range r.Outputs {
		if out.Classes < 0 || out.Classes > 0 && out.Shared != nil {
			return invalid("output %.80q: classification must be above 0, and cannot go to shared memory", out.Name)
		}
	}
	return cmp.Or(
		checkID(r.ID),
		r.Parameters.checkReserved(),
		checkNames("input", r.Inputs, func(t Tensor) string { return t.Name }),
		checkNames("output", r.Outputs, func(o Output) string { return o.Name }))
}

func (r *Response) check() error {
	return cmp.Or(checkID(r.ID), checkNames("output", r.Outputs, func(t Tensor) string { return t.Name }))
}

func checkID(id string) error {
	if len(id) > maxNameBytes {
		return invalid("the id has %d bytes, and the limit is %d", len(id), maxNameBytes)
	}
	return nil
}

func checkNames[T any](role string, list []T, name func(T) string) error {
	if len(list) > MaxTensors {
		return tooMany(role + "s")
	}
	for i, item := range list {
		switch n := name(item); {
		case n == "" || len(n) > maxNameBytes:
			return invalid("%s %d needs a name of 1 to %d bytes", role, i, maxNameBytes)
		case slices.ContainsFunc(list[:i], func(other T) bool { return name(other) == n }):
			return invalid("%s %.80q is listed twice", role, n)
		}
	}
	return nil
}

func tooMany(what string) error {
	return invalid("there are more %s than the limit of %d", what, MaxTensors)
}

// A budget is the memory that the tensors of one message may still take beyond the message itself.
type budget struct{ left, limit int }

func newBudget(maxBytes int) *budget {
	limit := cmp.Or(maxBytes, DefaultMaxBytes)
	return &budget{left: limit, limit: limit}
}

func (b *budget) spend(dtype tensor.DType, count int) error {
	const stringHeader = 16
	size := count * cmp.Or(dtype.Size(), stringHeader)
	if size > b.left {
		return Errorf(TooLarge, "the decoded tensors take more than the limit of %d bytes", b.limit)
	}
	b.left -= size
	return nil
}
