package message

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/payload"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

// Konduit is the Codec of Konduit Serving's records. Each way is Data JSON, or else a DataMap in protobuf.
type Konduit struct{ ReadsProto, WritesProto bool }

var byProto = map[bool]payload.RecordFormat{false: payload.RecordJSON, true: payload.RecordProto}

// Decode implements Codec.
func (c Konduit) Decode(in Payload, plan *dag.Plan, _ int) (*dag.Request, Encoder, error) {
	r, err := byProto[c.ReadsProto].Read(in.Body)
	if err != nil {
		return nil, nil, err
	}
	req, err := payload.RecordRequest(plan, r)
	return req, func(rows []dag.Row) (Payload, error) {
		out := byProto[c.WritesProto]
		body, err := out.Reply(context.Background(), rows)
		return Payload{Type: out.Media, Body: body}, err
	}, err
}

// EncodeError implements Codec.
func (Konduit) EncodeError(err error) Payload {
	body := tensorjson.AppendString([]byte(`{"errorMessage":`), err.Error())
	return Payload{Type: typeJSON, Body: append(body, '}')}
}
