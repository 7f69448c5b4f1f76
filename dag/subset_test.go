package dag_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// numberedRows returns rows that each hold their own number.
func numberedRows(count int) []dag.Row {
	rows := dag.NewRows(count, 1)
	for i := range rows {
		rows[i].Values[0] = tensor.Scalar(int64(i))
	}
	return rows
}

// emitThenBlameLast emits each row's input, and then fails on the last row.
type emitThenBlameLast struct{}

func (emitThenBlameLast) Run(_ context.Context, req *dag.Request) ([]dag.Row, error) {
	for i, row := range req.Rows {
		if err := req.Emit(i, row.Values); err != nil {
			return nil, err
		}
	}
	return nil, &dag.RowError{Row: len(req.Rows) - 1, Err: io.EOF}
}

func TestASubsetSpeaksInTheNumbersOfTheWholeRequest(t *testing.T) {
	var emitted []int
	req := &dag.Request{Rows: numberedRows(5)}
	req.Emit = func(row int, values []tensor.Tensor) error {
		if values[0].Int64s()[0] != int64(row) {
			t.Errorf("row %d was emitted as row %d", values[0].Int64s()[0], row)
		}
		emitted = append(emitted, row)
		return nil
	}
	for _, subset := range []*dag.Subset{req.Pick([]int{0, 3}), req.Range(2, 4)} {
		_, err := subset.Run(t.Context(), emitThenBlameLast{})
		if failed, ok := errors.AsType[*dag.RowError](err); !ok || failed.Row != 3 || !errors.Is(err, io.EOF) {
			t.Errorf("got %v, want the error of row 3", err)
		}
	}
	if !slices.Equal(emitted, []int{0, 3, 2, 3}) {
		t.Errorf("emitted the rows %v", emitted)
	}
	if _, err := req.Pick(nil).Run(t.Context(), emitThenBlameLast{}); err != nil {
		t.Errorf("an empty subset gave %v", err)
	}
}

func TestConvertLeavesOutTheRowsThatItRefuses(t *testing.T) {
	refuseRowOne := func(values, into []tensor.Tensor) error {
		if values[0].Int64s()[0] == 1 {
			into[1] = values[0]
			return io.EOF
		}
		into[0] = values[0]
		return nil
	}
	req := &dag.Request{Rows: numberedRows(3)}
	answers := make([]dag.Row, 3)
	if _, err := req.Convert(answers, 2, refuseRowOne); err == nil || err.Error() != "row 1: EOF" {
		t.Errorf("a request that is not Partial gave %v", err)
	}

	req.Partial = true
	subset, err := req.Convert(answers, 2, refuseRowOne)
	if err != nil {
		t.Fatal(err)
	}
	subset.PutBack(answers, subset.Rows)
	if len(subset.Rows) != 2 || !errors.Is(answers[1].Err, io.EOF) || answers[2].Values[0].Int64s()[0] != 2 {
		t.Errorf("got %v", answers)
	}
	if !answers[2].Values[1].Absent() {
		t.Error("a value of the refused row reached the next one")
	}
}
