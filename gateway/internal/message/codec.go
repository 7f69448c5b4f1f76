package message

import (
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
)

// Codec converts between payloads and a plan's rows. A codec is called concurrently.
type Codec interface {
	// Decode reads a payload as a request for an endpoint. Its error should have the code Invalid or TooLarge.
	Decode(in Payload, e *endpoint.Endpoint, maxRows int) (*dag.Request, Encoder, error)
	// EncodeError writes why a message has no answer.
	EncodeError(err error) Payload
}

// Encoder writes the rows that answer one request. An encoder is called before the request's lease ends.
type Encoder func(rows []dag.Row) (Payload, error)
