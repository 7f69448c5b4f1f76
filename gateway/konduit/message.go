package konduit

import (
	"context"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

// MessageCodec is how the doors for Kafka and MQTT carry Konduit's records. Requests and answers are Data JSON,
// unless ReadsProto or WritesProto makes them a DataMap in protobuf.
type MessageCodec struct{ ReadsProto, WritesProto bool }

func dataEncoding(isProto bool) konduitfile.Encoding {
	if isProto {
		return konduitfile.DataProto
	}
	return konduitfile.DataJSON
}

// Decode implements message.Codec.
func (c MessageCodec) Decode(in message.Payload, e *endpoint.Endpoint, _ int) (*dag.Request, message.Encoder, error) {
	record, err := dataEncoding(c.ReadsProto).Read(in.Body)
	if err != nil {
		return nil, nil, err
	}
	req, err := konduitfile.Request(e, record)
	return req, c.encode, err
}

func (c MessageCodec) encode(rows []dag.Row) (message.Payload, error) {
	out := dataEncoding(c.WritesProto)
	body, err := out.AppendReply(context.Background(), nil, rows)
	return message.Payload{Type: out.Media, Body: body}, err
}

// EncodeError implements message.Codec.
func (MessageCodec) EncodeError(err error) message.Payload {
	body := tensorjson.AppendString([]byte(`{"errorMessage":`), err.Error())
	return message.Payload{Type: konduitfile.DataJSON.Media, Body: append(body, '}')}
}
