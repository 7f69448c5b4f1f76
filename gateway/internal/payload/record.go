package payload

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

// RecordFormat is one in which a record of Konduit Serving is sent.
type RecordFormat struct {
	Media string
	Read  func([]byte) (record.Record, error)
	write func(record.Record, context.Context, []byte) ([]byte, error)
}

// The formats: Data JSON, and a DataMap in protobuf.
var (
	RecordJSON  = RecordFormat{"application/json", record.FromJSON, record.Record.AppendJSON}
	RecordProto = RecordFormat{"application/octet-stream", record.FromProto, record.Record.AppendProto}
)

// RecordRequest returns the request that runs a pipeline on a record.
func RecordRequest(plan *dag.Plan, in record.Record) (*dag.Request, error) {
	if !plan.Records() { // the file may have been replaced with one of another format
		return nil, dag.Errorf(dag.Unavailable, "the config is no longer a Konduit pipeline: restart the server")
	}
	return &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{in.Tensor()}}}}, nil
}

// Reply writes the answer to such a request.
func (f RecordFormat) Reply(ctx context.Context, rows []dag.Row) ([]byte, error) {
	out, err := record.FromTensor(rows[0].Values[0])
	if err != nil {
		return nil, err
	}
	return f.write(out, ctx, nil)
}
