package arrays_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/postprocess/arrays"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestAQuadraticExpressionEndsAtItsDeadline(t *testing.T) {
	x := tensor.Vector(slices.Repeat([]float32{1}, 500_000)) // hours of work
	for keys, deadline := range map[string]time.Duration{
		`expr: "map(x, # / max(x))"`:                                 20 * time.Millisecond,
		`expr: "map(x, # / max(x))", timeout: 20ms`:                  time.Hour,
		`expr: "len(x)", when: "all(x, # <= max(x))"`:                20 * time.Millisecond,
		`expr: "len(x)", when: "all(x, # <= max(x))", timeout: 20ms`: time.Hour,
	} {
		plan := dagtest.Open(t, `{version: 1, ensembles: {e: {inputs: {x: "fp32[-1]"},
			steps: [{name: r, kind: expr, `+keys+`}], outputs: {y: r.output}}}}`, arrays.ExprKind)
		ctx, cancel := context.WithTimeout(t.Context(), deadline)
		_, err := plan.Run(ctx, &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{x}}}})
		cancel()
		if dag.CodeOf(err) != dag.Timeout {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}
