package konduit

import (
	"context"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

// MessageCodec is how the doors for Kafka and MQTT carry Konduit's records. Each way is Data JSON, or else a DataMap
// in protobuf.
type MessageCodec struct{ ReadsProto, WritesProto bool }

var byProto = map[bool]konduitfile.Encoding{false: konduitfile.DataJSON, true: konduitfile.DataProto}

// Decode implements message.Codec.
func (c MessageCodec) Decode(in message.Payload, e *endpoint.Endpoint, _ int) (*dag.Request, message.Encoder, error) {
	r, err := byProto[c.ReadsProto].Read(in.Body)
	if err != nil {
		return nil, nil, err
	}
	req, err := konduitfile.Request(e, r)
	return req, c.encode, err
}

func (c MessageCodec) encode(rows []dag.Row) (message.Payload, error) {
	out := byProto[c.WritesProto]
	body, err := out.AppendReply(context.Background(), nil, rows)
	return message.Payload{Type: out.Media, Body: body}, err
}

// EncodeError implements message.Codec.
func (MessageCodec) EncodeError(err error) message.Payload {
	body := tensorjson.AppendString([]byte(`{"errorMessage":`), err.Error())
	return message.Payload{Type: konduitfile.DataJSON.Media, Body: append(body, '}')}
}
