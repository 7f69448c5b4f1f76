package message

import (
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/payload"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
)

const (
	typeJSON = "application/json"
	typeText = "text/plain; charset=utf-8"
)

// plain is the Codec of what /predict takes and gives.
type plain struct{}

func (plain) Decode(in Payload, e *endpoint.Endpoint, maxRows int) (*dag.Request, Encoder, error) {
	query, isJSON, err := payload.Decode(in.Type, in.Body, e, maxRows)
	if err != nil {
		return nil, nil, err
	}
	return &query.Request, func(rows []dag.Row) (Payload, error) {
		if isJSON {
			return Payload{Type: typeJSON, Body: query.AppendReply(nil, rows)}, nil
		}
		if body, media := query.AppendImage(nil, rows[0]); media != "" {
			return Payload{media, body, rows[0].Notes}, nil
		}
		body, isJSON := query.AppendText(nil, rows[0])
		if isJSON {
			return Payload{typeJSON, body, rows[0].Notes}, nil
		}
		return Payload{typeText, body, rows[0].Notes}, nil
	}, nil
}

func (plain) EncodeError(err error) Payload {
	return Payload{Type: typeJSON, Body: rowjson.AppendError(nil, err)}
}
