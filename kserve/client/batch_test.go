//go:build linux

package client_test

import (
	"reflect"
	"testing"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/tensor"
)

func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func executions(t *testing.T, c *client.Client, model string) uint64 {
	return must(c.Statistics(t.Context(), model, ""))[0].GetInferenceStats().GetSuccess().GetCount()
}

func TestBatchIsRectangularThenRaggedThenEmpty(t *testing.T) {
	for _, shared := range []bool{false, true} {
		both(t, client.Options{}, func(t *testing.T, c *client.Client) {
			b := must(c.NewBatch(t.Context(), "double", client.BatchOptions{Outputs: []string{"y", "sum"}, SharedMemory: shared}))
			x := must(b.Input("x"))
			wantEqual(t, x.Type().String(), "fp32[-1]")

			check(b.SetRows(2))
			check(x.SetDim(0, 3))
			rows := client.Allocate[float32](x)
			wantEqual(t, []int{len(rows), len(rows[1]), cap(rows[1])}, []int{2, 0, 3})
			rows[0] = append(rows[0], 1, 2, 3)
			rows[1] = append(rows[1], 4, 5, 6)
			check(client.Set(x, rows))
			check(b.Infer(t.Context(), nil))
			first := must(client.Rows[float32](b, "sum"))
			wantEqual(t, must(client.Rows[float32](b, "y")), [][]float32{{2, 4, 6}, {8, 10, 12}})

			// More rows than the model takes at once, and more than the region holds.
			b.Reset()
			check(b.SetRaggedRows(20))
			rows = client.Allocate[float32](x)
			for i := range rows {
				check(x.SetRowDim(i, 0, 100*i))
				for range 100 * i {
					rows[i] = append(rows[i], float32(i))
				}
			}
			check(client.Set(x, rows))
			check(b.Infer(t.Context(), nil))
			for i, sum := range must(client.Rows[float32](b, "sum")) {
				wantEqual(t, sum, []float32{float32(100 * i * i)})
				wantEqual(t, must(b.Output("y"))[i].Shape(), []int{100 * i})
			}
			wantEqual(t, first, [][]float32{{6}, {15}})
			wantEqual(t, len(must(c.SystemMemory(t.Context()))) == 1, shared)

			b.Reset()
			check(b.SetRows(0))
			check(b.Close(t.Context()))
			wantEqual(t, len(must(c.SystemMemory(t.Context()))), 0)
			check(c.Close()) // so that any call would fail
			check(b.Infer(t.Context(), nil))
			wantEqual(t, must(client.Rows[float32](b, "y")), [][]float32{})
		})
	}
}

func TestBatchKeepsItsContract(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		refused := func(err error, phrase string) { t.Helper(); wantError(t, err, kserve.Invalid, phrase) }
		wantError(t, failure(c.NewBatch(t.Context(), "nope", client.BatchOptions{})), kserve.NotFound, "nope")
		refused(failure(c.NewBatch(t.Context(), "double", client.BatchOptions{Outputs: []string{"z"}})), "one of y, sum, parameters")

		b := must(c.NewBatch(t.Context(), "double", client.BatchOptions{}))
		x := must(b.Input("x"))
		refused(failure(b.Input("w")), "one of x")
		refused(b.SetRows(b.MaxRows()+1), "at most 8 rows")
		refused(b.SetRows(-1), "-1 rows")
		refused(b.Infer(t.Context(), nil), `input "x" has no rows`)
		refused(client.Set(x, [][]float32{{1, 2}}), "axis 0 of row 0 is variable")
		refused(x.SetDim(1, 2), "no axis 1")
		refused(x.SetDim(0, -1), "cannot be -1")
		refused(x.SetRowDim(1, 0, 2), "no row 1")
		check(x.SetDim(0, 2))
		refused(client.Set(x, [][]int32{{1, 2}}), "is FP32, but the rows are of int32")
		refused(client.Set(x, [][]float32{{1, 2}, {3, 4}}), "got 2 rows, but the batch has 1")
		refused(client.Set(x, [][]float32{{1, 2, 3}}), "row 0 has 3 elements")
		check(client.Set(x, [][]float32{{1, 2}}))
		refused(client.Set(x, [][]float32{{1, 2}}), "has its rows already")
		refused(x.SetDim(0, 1), "has its rows already")
		refused(b.SetRows(2), "before any row is")
		refused(failure(client.Rows[float32](b, "y")), "before Infer")
		wantError(t, b.Infer(t.Context(), kserve.Parameters{"fail": true}), kserve.Internal, "failed as asked")
		check(b.Infer(t.Context(), nil))
		refused(b.Infer(t.Context(), nil), "call Reset")
		refused(failure(client.Rows[int32](b, "y")), "is FP32")
		wantEqual(t, must(client.Rows[string](b, "parameters")), [][]string{{"{}"}})
		b.Reset()
		wantEqual(t, x.Shape(0), []int{tensor.Variable})

		fixed := must(must(c.NewBatch(t.Context(), "image", client.BatchOptions{})).Input("image"))
		check(fixed.SetDim(0, 3))
		refused(fixed.SetDim(0, 4), "fp32[3,640,640] for each row, so axis 0 cannot be 4")
	})
}

func TestBatchOfAModelWithNoBatchAxis(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		b := must(c.NewBatch(t.Context(), "types", client.BatchOptions{Outputs: []string{"BYTES_OUT"}}))
		wantError(t, b.SetRows(2), kserve.Invalid, "at most 1 rows")
		in := must(b.Input("BYTES")) // the others are optional
		check(in.SetDim(0, 2))
		check(in.SetDim(1, 1))
		check(client.Set(in, [][]string{{"a", "\xff"}}))
		check(b.Infer(t.Context(), nil))
		wantTensor(t, must(b.Output("BYTES_OUT"))[0], texts("a", "\xff"))
	})
}
