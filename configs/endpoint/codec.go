package endpoint

import (
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// Codec turns JSON into queries for one plan. Each query writes its own reply. A codec is called concurrently.
type Codec interface {
	// DecodeJSON reads the body of a request. The query shares no memory with body.
	DecodeJSON(body []byte, maxRows int) (*rowjson.Query, error)
	// DecodeLine reads one JSON value of a data file. ignore decides about the fields that are not inputs.
	DecodeLine(line []byte, maxRows int, ignore rowjson.Ignore) (*rowjson.Query, error)
	// RowQuery returns the query that asks for the default outputs of a row that did not come as JSON.
	RowQuery(row dag.Row) *rowjson.Query
	// LongestText returns the size in bytes of the longest text in the value of an input, for the limit on texts.
	LongestText(value tensor.Tensor) int
}

// FormDecoder is a Codec that reads multipart/form-data itself. With any other Codec, each part of a form is an input.
type FormDecoder interface {
	DecodeForm(body []byte, boundary string) (*rowjson.Query, error)
}

// portCodec is the Codec whose JSON has a field for each port.
type portCodec struct{ plan *dag.Plan }

func (c portCodec) DecodeJSON(body []byte, maxRows int) (*rowjson.Query, error) {
	return rowjson.Decode(body, c.plan, maxRows)
}

func (c portCodec) DecodeLine(line []byte, maxRows int, ignore rowjson.Ignore) (*rowjson.Query, error) {
	return rowjson.DecodeRecord(line, c.plan, maxRows, ignore)
}

func (c portCodec) RowQuery(row dag.Row) *rowjson.Query { return rowjson.RowQuery(c.plan, row) }

func (portCodec) LongestText(value tensor.Tensor) (longest int) {
	if value.DType() == tensor.String {
		for _, text := range tensor.Values[string](value) {
			longest = max(longest, len(text))
		}
	}
	return longest
}
