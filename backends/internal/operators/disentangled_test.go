package operators

import (
	"strings"
	"testing"
)

func TestPositionsThatDoNotFitAreRefused(t *testing.T) {
	var none Tensor
	states := zeros(1, 5, 12)
	for _, c := range []struct {
		inputs []Tensor
		want   string
	}{
		{[]Tensor{zeros(1, 5, 8), list[int64](0)}, "input queries"},
		{[]Tensor{states, list[int64]()}, "input buckets"},
		{[]Tensor{states, list[int64](0, 1)}, "input buckets"},
		{[]Tensor{states, list[int64](0, -1, 0)}, "input buckets"},
		{[]Tensor{states, list[int64](0), none, zeros(4)}, "input bias"},
		{[]Tensor{states, list[int64](0, 1, 2), none, none, zeros(2, 4)}, "input positions"},
		{[]Tensor{states, list[int64](0, 1, 2), none, none, zeros(3, 4), zeros(3, 2)}, "input positions"},
	} {
		_, err := call(t, disentangledOperator, settings{"heads": 2}, nil, c.inputs...)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("on %v: got %v, want an error about its %s", c.inputs, err, c.want)
		}
	}
}
