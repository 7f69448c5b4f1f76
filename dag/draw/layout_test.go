package draw_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/dag/draw"
	"github.com/tutti-gateway/tutti/postprocess/arrays"
	"github.com/tutti-gateway/tutti/preprocess/values"
)

func TestCellsStayApartAndInside(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		config := "version: 1\nensembles:\n  e:\n    inputs: {x: fp32, y: fp32}\n    steps:\n"
		tensors := []string{"x", "y"}
		outputs := ""
		for i := range 1 + random.IntN(12) {
			name := fmt.Sprint("s", strings.Repeat("_", random.IntN(20)), i)
			config += fmt.Sprintf("      - {name: %s, kind: expr, expr: %s + %s}\n", name, tensors[random.IntN(len(tensors))],
				tensors[random.IntN(len(tensors))])
			tensors = append(tensors, name+".output")
			outputs += fmt.Sprintf(", o%d: %s.output", i, name)
		}
		config += "    outputs: {x: x, y: y" + outputs + "}\n"
		f := layout(dagtest.Open(t, config, arrays.ExprKind))
		if from, to := reach(f); from < -0.51 || to > f.Width+0.51 {
			t.Fatalf("the arrows reach from %v to %v, in a width of %v, for\n%s", from, to, f.Width, config)
		}
		for i, a := range f.Cells {
			if a.X-a.Width/2 < -0.01 || a.X+a.Width/2 > f.Width+0.01 || a.Y+a.Height > f.Height {
				t.Fatalf("%q is outside the figure of\n%s", a.Lines, config)
			}
			for _, b := range f.Cells[:i] {
				if math.Abs(a.X-b.X) < (a.Width+b.Width)/2 && a.Y < b.Y+b.Height && b.Y < a.Y+a.Height {
					t.Fatalf("%q covers %q in\n%s", a.Lines, b.Lines, config)
				}
			}
		}
	}
}

var point = regexp.MustCompile(`(-?\d+) -?\d+`)

func layout(plan *dag.Plan) draw.Figure {
	return draw.Layout(draw.Subject{Plan: plan, Notation: draw.Ports{}})
}

// reach returns the least and the greatest x of a figure's arrows.
func reach(f draw.Figure) (from, to float64) {
	var all []float64
	for _, match := range point.FindAllStringSubmatch(strings.Join(f.Paths, ""), -1) {
		x, _ := strconv.ParseFloat(match[1], 64)
		all = append(all, x)
	}
	return slices.Min(all), slices.Max(all)
}

func TestAStepThatReadsNothingLiesJustAboveItsReader(t *testing.T) {
	f := layout(dagtest.Open(t, `{version: 1, ensembles: {e: {inputs: {x: fp32}, outputs: {y: c.output}, steps: [
		{name: k, kind: constant, value: 1.5}, {name: a, kind: expr, expr: x}, {name: b, kind: expr, expr: a.output},
		{name: c, kind: expr, expr: b.output + k.output}]}}}`, arrays.ExprKind, values.ConstantKind))
	tops := map[string]float64{}
	for _, c := range f.Cells {
		tops[c.Step] = c.Y
	}
	if tops["k"] != tops["b"] {
		t.Errorf("the steps are at %v", tops)
	}
}
