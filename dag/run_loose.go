package dag

import (
	"fmt"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// castLooseOutputs gives the Loose outputs that are read further on their declared types, and fails the rows whose
// values that would change.
func (n *node) castLooseOutputs(req *Request, rows []Row) error {
	for _, port := range n.castOutputs {
		out := n.Outputs[port]
		for i := range rows {
			row := &rows[i]
			if row.Err != nil || row.Values[port].Absent() || row.Values[port].DType() == out.Type.DType {
				continue
			}
			value, err := CastExact(row.Values[port], out.Type.DType)
			if err == nil {
				row.Values = slices.Clone(row.Values) // the cache may hold them
				row.Values[port] = value
				continue
			}
			*row = Row{Err: fmt.Errorf("output %q, which is read further on: %w", out.Name, err)}
			if !req.Partial {
				return &RowError{Row: i, Err: row.Err}
			}
		}
	}
	return nil
}

// CastExact converts a model's numbers to their declared type. It refuses if that would change a value.
func CastExact(value tensor.Tensor, declared tensor.DType) (tensor.Tensor, error) {
	cast, err := value.Cast(declared)
	if err == nil && sameNumbers(value, cast) {
		return cast, nil
	}
	return value, fmt.Errorf("the model gave %s, with values that the declared %s cannot hold exactly: "+
		"declare it as %s, or convert it in the model with astype", value, declared, value.DType())
}

func sameNumbers(value, cast tensor.Tensor) bool {
	if value.DType().IsFloat() {
		same := func(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }
		return slices.EqualFunc(value.Float64s(), cast.Float64s(), same)
	}
	back, err := cast.Cast(value.DType()) // a float64 would round a large integer
	return err == nil && back.Equal(value)
}
