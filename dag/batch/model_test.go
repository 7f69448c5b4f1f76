package batch_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// declare reads tensors written as "NAME:AXIS,AXIS ...", where an axis is a size, a name or empty.
func declare(text string) (tensors []batch.Tensor) {
	for word := range strings.FieldsSeq(text) {
		name, axes, _ := strings.Cut(word, ":")
		declared := batch.Tensor{Name: name, DType: tensor.Int64, AnyFiller: name == "unread"}
		for axis := range strings.SplitSeq(axes, ",") {
			if size, err := strconv.Atoi(axis); err == nil {
				declared.Axes = append(declared.Axes, batch.Axis{Size: size})
			} else {
				declared.Axes = append(declared.Axes, batch.Axis{Size: tensor.Variable, Name: axis})
			}
		}
		tensors = append(tensors, declared)
	}
	return tensors
}

// bind wires each input to a list of integers: a tokenizer's ids or mask, another's ids, or a plain one.
func bind(t *testing.T, inputs, outputs, wires string) (*batch.Layout, []dag.Port) {
	t.Helper()
	paddings := map[string]*dag.Padding{"ids": {Value: padID, Source: "a"}, "mask": {Mask: true, Source: "a"}, "other": {Source: "b"}}
	var given []dag.Port
	for wire := range strings.FieldsSeq(wires) {
		given = append(given, dag.Port{Type: tensor.TypeOf(tensor.Int64, tensor.Variable), Padding: paddings[wire]})
	}
	layout, ports, err := batch.Model{Inputs: declare(inputs), Outputs: declare(outputs)}.Bind(given, true)
	if err != nil {
		t.Fatal(err)
	}
	return layout, ports
}

func TestOnlyWhatIsSafeIsMerged(t *testing.T) {
	const masked = "ids:b,t mask:b,t"
	padded := "[[3 3]]"
	equal := "[[1 3] [2 2]]"
	alone := "[[1 3] [1 2] [1 2]]"
	for name, c := range map[string]struct{ inputs, outputs, wires, rowType, calls string }{
		"a mask, and a named axis":     {masked, "h:b,t,4", "ids mask", "int64[-1,4]", padded},
		"a mask, and no variable axis": {"ids:b, mask:b,", "y:batch_size,2", "ids mask", "int64[2]", padded},
		"no names at all":              {"ids:, mask:,", "y:,2", "ids mask", "int64[2]", alone},
		"boxes of one image":           {"ids:1,t", "y:unk__1,6", "ids", "int64[-1,6]", alone},
		"an exporter's name for rows":  {masked, "y:Divy_dim_0,2", "ids mask", "int64[2]", alone},
		"no mask":                      {"ids:b,t", "y:b,2", "ids", "int64[2]", equal},
		"a mask from elsewhere":        {masked, "y:b,2", "ids plain", "int64[2]", equal},
		"an input with no pad value":   {masked + " z:b,t", "y:b,2", "ids mask plain", "int64[2]", equal},
		"any filler will do":           {"unread:b,t mask:b,t", "y:b,2", "plain mask", "int64[2]", padded},
		"an input of other tokens":     {masked + " z:b,t", "y:b,2", "ids mask other", "int64[2]", equal},
		"an axis that cannot be cut":   {masked, "h:b,frames", "ids mask", "int64[-1]", equal},
		"an axis with no name":         {"ids:b, mask:b,", "h:b,", "ids mask", "int64[-1]", equal},
		"a fixed first axis":           {"ids:1,t mask:1,t", "y:1,2", "ids mask", "int64[2]", alone},
		"an output of one row":         {masked, "y:1,2", "ids mask", "int64[2]", alone},
		"an output with its own rows":  {masked, "y:boxes,6", "ids mask", "int64[-1,6]", alone},
		"rows against rows":            {masked, "y:b,b", "ids mask", "int64[-1]", alone},
		"two lists":                    {"q:n,t d:m,t", "y:n,2", "plain plain", "int64[2]", alone},
		"no row axis":                  {"x:n", "y:n", "plain", "int64[-1]", "[[3] [2] [2]]"},
	} {
		t.Run(name, func(t *testing.T) {
			layout, ports := bind(t, c.inputs, c.outputs, c.wires)
			var calls [][]int
			step := batch.New(batch.NewPool(1), layout, batch.Options{MaxPadding: 1},
				func(_ context.Context, b batch.Batch) ([]tensor.Tensor, error) {
					calls = append(calls, b.Inputs[0].Shape())
					return nil, dag.Errorf(dag.Unavailable, "only the shapes matter")
				})
			req := &dag.Request{Outputs: []bool{true}}
			for _, length := range []int{2, 3, 2} {
				req.Rows = append(req.Rows, dag.Row{Values: slices.Repeat(row(1, length).Values[:1], len(strings.Fields(c.wires)))})
			}
			if _, err := step.Run(t.Context(), req); err != nil {
				t.Fatal(err)
			}
			if fmt.Sprint(calls) != c.calls || ports[0].Type.String() != c.rowType {
				t.Errorf("calls %v for rows of %s, want %s for %s", calls, ports[0].Type, c.calls, c.rowType)
			}
		})
	}
}
