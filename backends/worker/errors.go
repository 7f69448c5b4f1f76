package worker

import (
	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
)

// modelError is an error that a model reported or raised.
type modelError struct {
	error
	shared bool // the error ended a batch of several requests
}

func (e modelError) Unwrap() error { return e.error }

// emitError is the caller's refusal of a response.
type emitError struct{ error }

// missingError says that a worker lacks its interpreter, a package or a library.
type missingError struct{ error }

// Triton's numbers for errors.
const (
	tritonInternal = iota + 1
	tritonNotFound
	tritonInvalid
	tritonUnavailable
	tritonUnsupported
	tritonExists
	tritonCancelled
)

// fromTritonCode returns the code for one of Triton's numbers.
func fromTritonCode(number int) dag.Code {
	switch number {
	case tritonNotFound:
		return dag.NotFound
	case tritonInvalid, tritonUnsupported, tritonExists:
		return dag.Invalid
	case tritonUnavailable:
		return dag.Unavailable
	case tritonCancelled:
		return dag.Canceled
	}
	return dag.Internal
}

// toTritonCode returns Triton's number for an error.
func toTritonCode(err error) int {
	switch dag.CodeOf(err) {
	case dag.NotFound:
		return tritonNotFound
	case dag.Invalid, dag.TooLarge:
		return tritonInvalid
	case dag.Unavailable, dag.Overloaded, dag.Timeout:
		return tritonUnavailable
	case dag.Canceled:
		return tritonCancelled
	}
	return tritonInternal
}

// valueAnswer returns the last answer to what a worker has asked, where that is a number.
func valueAnswer(id uint64, value float64) wire.Message {
	return wire.Message{Kind: wire.Answer, ID: id, Flags: wire.Final, Meta: &wire.Meta{Value: value}}
}

// errorAnswer returns the answer that fails what a worker has asked.
func errorAnswer(id uint64, err error) wire.Message {
	meta := &wire.Meta{Error: err.Error(), Code: toTritonCode(err)}
	return wire.Message{Kind: wire.Answer, ID: id, Flags: wire.Final | wire.Failed, Meta: meta}
}
