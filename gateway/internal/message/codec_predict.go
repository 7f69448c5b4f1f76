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

// predictCodec is the default Codec. Its payloads are the bodies that /predict takes and gives.
type predictCodec struct{}

func (predictCodec) Decode(in Payload, e *endpoint.Endpoint, maxRows int) (*dag.Request, Encoder, error) {
	query, isJSON, err := payload.Decode(in.Type, in.Body, e, maxRows)
	if err != nil {
		return nil, nil, err
	}
	encode := func(rows []dag.Row) (Payload, error) {
		if isJSON {
			return Payload{Type: typeJSON, Body: query.AppendReply(nil, rows)}, nil
		}
		return encodeRow(query, rows[0]), nil
	}
	return &query.Request, encode, nil
}

// encodeRow writes the answer to a request that was a plain text or a file.
func encodeRow(query *rowjson.Query, row dag.Row) Payload {
	if body, media := query.AppendImage(nil, row); media != "" {
		return Payload{Type: media, Body: body, Notes: row.Notes}
	}
	body, isJSON := query.AppendText(nil, row)
	if isJSON {
		return Payload{Type: typeJSON, Body: body, Notes: row.Notes}
	}
	return Payload{Type: typeText, Body: body, Notes: row.Notes}
}

func (predictCodec) EncodeError(err error) Payload {
	return Payload{Type: typeJSON, Body: rowjson.AppendError(nil, err)}
}
