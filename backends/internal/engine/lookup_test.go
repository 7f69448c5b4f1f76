package engine

import (
	"errors"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/passes"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// The CPU's kernels refuse such an index themselves, so the checks are tried here without a model.
func TestAnIndexPastItsTableIsRefused(t *testing.T) {
	ids := func(values ...int64) tensor.Tensor { return tensor.New(values, 1, len(values)) }
	m := newLoader(&modelSpec{declared: []batch.Tensor{}, lookups: []passes.Lookup{
		{Input: "ids", Size: 5},
		{Input: "ids", Size: 3, ByPosition: true},
		{Table: "table", Indices: "positions", Axis: -1},
	}}).model
	checks := m.lookups
	added := m.fetched
	if len(added) != 2 {
		t.Fatalf("the outputs %q were added, want the last lookup's indices and shape", added)
	}
	before := func(x tensor.Tensor) error { return checks.checkInputs([]string{"ids"}, []tensor.Tensor{x}) }
	after := func(x tensor.Tensor) error {
		return checks.checkOutputs([]tensor.Tensor{x, tensor.Vector([]int64{9, 2})})
	}
	if err := errors.Join(before(ids(4, 0, -5)), after(ids(1, -2))); err != nil {
		t.Error(err)
	}
	for want, err := range map[string]error{
		`"ids" has the index 5, which is out of range for the model's table of 5`: before(ids(0, 5)),
		`"ids" has the index -6`:      before(ids(-6)),
		`table of 3`:                  before(ids(1, 1, 1, 1)),
		`"positions" has the index 2`: after(ids(2)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || dag.CodeOf(err) != dag.Invalid {
			t.Errorf("got %v, want the caller's fault with %s", err, want)
		}
	}
}
