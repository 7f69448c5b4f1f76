package dag_test

import (
	"errors"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestStackUndoesSplitInto(t *testing.T) {
	whole := tensor.New([]int64{1, 2, 3, 4, 5, 6}, 3, 2)
	rows := dag.NewRows(3, 2)
	if !dag.SplitInto(rows, 1, whole) || !dag.SplitInto(rows, 0, tensor.Tensor{}) {
		t.Fatal("a tensor with a row for each, or an absent one, was refused")
	}
	if dag.SplitInto(rows[:2], 0, whole) || dag.SplitInto(rows[:1], 0, tensor.Scalar(true)) {
		t.Error("a tensor without a row for each was accepted")
	}
	if got, err := dag.Stack(dag.Column(rows, 1), dag.Port{}); err != nil || !got.Equal(whole) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestStack(t *testing.T) {
	short := tensor.Vector([]int64{1})
	long := tensor.Vector([]int64{2, 3})
	text := tensor.Scalar("1")
	padded := dag.Port{Type: tensor.TypeOf(tensor.Int64, tensor.Variable, 4), Padding: &dag.Padding{Value: 9}}
	for name, c := range map[string]struct {
		column []tensor.Tensor
		port   dag.Port
		want   tensor.Tensor
		uneven int
	}{
		"no rows":     {port: padded, want: tensor.Zeros(tensor.Int64, 0, 0, 4)},
		"all absent":  {column: []tensor.Tensor{{}, {}}},
		"some absent": {column: []tensor.Tensor{long, {}}, port: padded, uneven: 1},
		"padded":      {column: []tensor.Tensor{short, long}, port: padded, want: tensor.New([]int64{1, 9, 2, 3}, 2, 2)},
		"no padding":  {column: []tensor.Tensor{short, short, long}, uneven: 2},
		"like text":   {column: []tensor.Tensor{text, text}, want: tensor.Vector([]string{"1", "1"})},
		"mixed text":  {column: []tensor.Tensor{text, text.As(tensor.JSON)}, want: tensor.Vector([]string{"1", "1"}).As(tensor.Bytes)},
	} {
		got, err := dag.Stack(c.column, c.port)
		unevenRow := 0
		if uneven, ok := errors.AsType[*dag.UnevenError](err); ok {
			unevenRow = uneven.Row
			err = nil
		}
		if err != nil || unevenRow != c.uneven || !got.Equal(c.want) {
			t.Errorf("%s: got %v, the uneven row %d and %v", name, got, unevenRow, err)
		}
	}
}

func TestCountStackable(t *testing.T) {
	rows := numberedRows(4)
	rows[3].Values[0] = tensor.Vector([]int64{3})
	for limit, want := range map[int]int{0: 1, 2: 2, 9: 3} {
		if got := dag.CountStackable(rows, limit); got != want {
			t.Errorf("with the limit %d: got %d, want %d", limit, got, want)
		}
	}
}
