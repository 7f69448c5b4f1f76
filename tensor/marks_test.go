package tensor_test

import (
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/tensor"
)

func TestMarksStayWithTheirElements(t *testing.T) {
	a := &tensor.Marks{Own: [][2]int{{0, 1}}}
	b := &tensor.Marks{LostAt: "step"}
	list, err := tensor.Stack(tensor.Scalar("plain"), tensor.Scalar("a").WithMarks(a), tensor.Scalar("b").WithMarks(b))
	if err != nil {
		t.Fatal(err)
	}
	twice, err := tensor.Concat(0, list, list)
	if err != nil {
		t.Fatal(err)
	}
	table, err := twice.Reshape(2, 3)
	if err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		value tensor.Tensor
		want  []*tensor.Marks
	}{
		"stacked":    {list, []*tensor.Marks{nil, a, b}},
		"an element": {list.Index(2), []*tensor.Marks{b}},
		"a row":      {table.Index(1), []*tensor.Marks{nil, a, b}},
		"columns":    {table.Slice(1, 1, 3), []*tensor.Marks{a, b, a, b}},
		"nothing":    {list.Slice(0, 3, 3), nil},
	} {
		var got []*tensor.Marks
		for i := range test.value.Len() {
			got = append(got, test.value.Marks(i))
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
