package rowjson

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

// For a plan of Records, a request and its reply are each one record, in Konduit's Data JSON.

func dataQuery(plan *dag.Plan, body []byte) (*Query, error) {
	r, err := record.FromJSON(body)
	return RowQuery(plan, dag.Row{Values: []tensor.Tensor{r.Tensor()}}), err
}

// DataForm reads a multipart form for a plan of Records.
func DataForm(plan *dag.Plan, body []byte, boundary string) (*Query, error) {
	r, err := record.FromForm(body, boundary)
	return RowQuery(plan, dag.Row{Values: []tensor.Tensor{r.Tensor()}}), err
}

// appendData has no error to return, since the last step of a pipeline has made the record writable.
func appendData(dst []byte, row dag.Row) []byte {
	r, err := record.FromTensor(row.Values[0])
	if err != nil {
		return AppendError(dst, err)
	}
	reply, err := r.AppendJSON(context.Background(), dst)
	if err != nil {
		return AppendError(dst, err)
	}
	return reply
}
