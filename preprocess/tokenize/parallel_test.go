package tokenize_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestALargeRequestGetsTheAnswersOfItsRowsAlone(t *testing.T) {
	plan := dagtest.Open(t, config(miniLM+", max_length: 400, overflow: refuse", "input_ids"), tokenize.Kind)
	request := &dag.Request{Partial: true}
	for i := range 100 { // several groups, in which every tenth row is too long
		text := strings.Repeat(fmt.Sprint("word ", i, " "), 50*(i%10/9*4+1)+i%7)
		request.Rows = append(request.Rows, dag.Row{Values: []tensor.Tensor{tensor.Scalar(text), {}}})
	}
	rows, err := plan.Run(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	for i, got := range rows {
		alone, err := plan.Run(t.Context(), &dag.Request{Partial: true, Rows: request.Rows[i : i+1]})
		if err != nil {
			t.Fatal(err)
		}
		if (got.Err != nil) != (i%10 == 9) || got.Err == nil && !slices.Equal(got.Values[0].Int64s(), alone[0].Values[0].Int64s()) {
			t.Errorf("row %d got %v, and alone %v", i, got, alone[0])
		}
	}
}
