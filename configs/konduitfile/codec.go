package konduitfile

import (
	"context"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// Encoding is a form in which a record is sent.
type Encoding struct {
	Media string
	Read  func([]byte) (record.Record, error)
	write func(record.Record, context.Context, []byte) ([]byte, error)
}

// The encodings: Data JSON, and a DataMap in protobuf.
var (
	DataJSON  = Encoding{Media: "application/json", Read: record.FromJSON, write: record.Record.AppendJSON}
	DataProto = Encoding{Media: "application/octet-stream", Read: record.FromProto, write: record.Record.AppendProto}
)

// Request returns the request that runs a pipeline on a record.
func Request(pipeline *endpoint.Endpoint, in record.Record) (*dag.Request, error) {
	if _, ok := pipeline.Codec.(codec); !ok { // the file may have been replaced with one of another format
		return nil, dag.Errorf(dag.Unavailable, "the config is no longer a Konduit pipeline: restart the server")
	}
	return &dag.Request{Rows: []dag.Row{rowOf(in)}}, nil
}

func rowOf(r record.Record) dag.Row { return dag.Row{Values: []tensor.Tensor{r.Tensor()}} }

// AppendReply writes the record that answers a Request.
func (e Encoding) AppendReply(ctx context.Context, dst []byte, rows []dag.Row) ([]byte, error) {
	out, err := record.FromTensor(rows[0].Values[0])
	if err != nil {
		return nil, err
	}
	return e.write(out, ctx, dst)
}

// codec is the endpoint.Codec of a pipeline. A request and its reply are each one record, in Data JSON.
type codec struct{ plan *dag.Plan }

func (c codec) DecodeJSON(body []byte, _ int) (*rowjson.Query, error) {
	if err := rowjson.CheckText("the JSON", body); err != nil {
		return nil, err
	}
	r, err := record.FromJSON(body)
	return c.RowQuery(rowOf(r)), err
}

func (c codec) DecodeLine(line []byte, maxRows int, _ rowjson.Ignore) (*rowjson.Query, error) {
	return c.DecodeJSON(line, maxRows)
}

func (c codec) DecodeForm(body []byte, boundary string) (*rowjson.Query, error) {
	r, err := record.FromForm(body, boundary)
	return c.RowQuery(rowOf(r)), err
}

func (c codec) RowQuery(row dag.Row) *rowjson.Query {
	query := rowjson.RowQuery(c.plan, row)
	query.Reply = appendDataJSON
	return query
}

func (codec) LongestText(value tensor.Tensor) int {
	r, _ := record.FromTensor(value) // the first step refuses any other tensor
	return record.LongestText(r)
}

// appendDataJSON writes a reply. It has no error to return, since the last step of a pipeline has made the record writable.
func appendDataJSON(dst []byte, rows []dag.Row) []byte {
	reply, err := DataJSON.AppendReply(context.Background(), dst, rows)
	if err != nil {
		return rowjson.AppendError(dst, err)
	}
	return reply
}
