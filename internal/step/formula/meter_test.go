package formula_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/internal/step/formula"
	"github.com/tutti-gateway/tutti/tensor"
)

func begin(ctx context.Context, t *testing.T) *turn.Turn {
	work := turn.Shared.Begin(ctx, 0)
	t.Cleanup(work.End)
	return &work
}

func evalOnOnes(ctx context.Context, t *testing.T, source string, count int) error {
	t.Helper()
	x := tensor.Vector(slices.Repeat([]float64{1}, count))
	program, err := formula.Compile(source, []tensor.Type{x.Type()})
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	work := begin(ctx, t)
	defer work.End()
	_, err = program.Eval(work, []tensor.Tensor{x})
	return err
}

func TestEveryLoopStopsForACallerWhoHasLeft(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	leave()
	for _, source := range []string{
		"map(x, # / max(x))", "filter(x, # > 0)", "all(x, # > 0)", "any(x, # < 0)", "none(x, # < 0)", "one(x, # < 0)",
		"count(x, # > 0)", "count(x, # > 0) > 1", "sum(x, # * 2)", "sum(map(x, # * 2))", "find(x, # < 0)", "findIndex(x, # < 0)",
		"findLast(x, # < 0)", "findLastIndex(x, # < 0)", "groupBy(x, #)", "sortBy(x, #)", "reduce(x, #acc + #, 0)",
		"map(filter(x, # > 0), # * 2)", "len(filter(x, # > 0))", "all(x, # > 0) && all(x, # < 2)", "x * 2", "let y = x; map(y, #)",
	} {
		if err := evalOnOnes(t.Context(), t, source, 3); err != nil {
			t.Errorf("%s: %v", source, err)
		}
		if err := evalOnOnes(ctx, t, source, 3); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", source, err)
		}
	}
}

func TestLoopsCannotMakeMuchOfLittle(t *testing.T) {
	for _, source := range []string{
		"map(x, x)", "max(map(x, x))", "map(x, x) == map(x, x)", "map(filter(x, # > 0), x)", "map(x, ({a: x}))",
		"reduce(x, [#acc, #acc], x)",
	} {
		if err := evalOnOnes(t.Context(), t, source, 50_000); err == nil || !strings.Contains(err.Error(), "limit of 256 MiB") {
			t.Errorf("%s: got %v", source, err)
		}
	}
}
