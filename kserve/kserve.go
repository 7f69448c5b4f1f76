// Package kserve has the messages of the KServe v2 inference protocol, with Triton's extensions, and its errors.
// Package client sends them.
//
// Request and Response are the same over HTTP and gRPC. All other messages are those of package pb. Decoded tensors
// share the memory of their message, and BYTES decode as tensor.Bytes. Only little-endian machines are supported.
package kserve

import (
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
)

// The compressions, as Content-Encoding names them. Deflate is in a zlib wrapper.
const (
	Gzip    = "gzip"
	Deflate = "deflate"
)

// A Request asks a model for one inference.
type Request struct {
	Model      string
	Version    string // empty for the one that the server chooses
	ID         string // comes back in the response
	Parameters Parameters
	Inputs     []Tensor
	Outputs    []Output // empty for all
	// Binary asks for all outputs in the binary extension, over HTTP. Binary counts only where Outputs is empty.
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

// An Output names an output that a request asks for, and says in what form.
type Output struct {
	Name       string
	Parameters Parameters
	// Binary asks for the elements in the binary extension, over HTTP.
	Binary bool
	// Classes asks for that many of the highest elements in place of the tensor: see the function Classes.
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
