// Package message is what the doors for streams share: the form of a payload, the routes from topics to ensembles,
// and the way from a message to its answer.
package message

import (
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
)

// Payload is the content of a message. Its Type is a media type, or empty if the sender named none.
type Payload struct {
	Type string
	Body []byte
	// Notes are those of an answer whose Body has no room for them.
	Notes []dag.Note
}

// Codec is a form of requests and replies. It is called concurrently.
type Codec interface {
	// Decode reads a payload as a request for an endpoint. Its error should have the code Invalid or TooLarge.
	Decode(in Payload, e *endpoint.Endpoint, maxRows int) (*dag.Request, Encoder, error)
	// EncodeError writes why a message has no answer.
	EncodeError(err error) Payload
}

// Encoder writes the rows that answer one request. It is called before the request's lease ends.
type Encoder func(rows []dag.Row) (Payload, error)
