package draw_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/draw"
	"github.com/tutti-gateway/tutti/postprocess/arrays"
)

func TestCellsStayApartAndInside(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		config, tensors, outputs := "version: 1\nensembles:\n  e:\n    inputs: {x: fp32, y: fp32}\n    steps:\n", []string{"x", "y"}, ""
		for i := range 1 + random.IntN(12) {
			name := fmt.Sprint("s", strings.Repeat("_", random.IntN(20)), i)
			config += fmt.Sprintf("      - {name: %s, kind: expr, expr: %s + %s}\n", name, tensors[random.IntN(len(tensors))], tensors[random.IntN(len(tensors))])
			tensors, outputs = append(tensors, name+".output"), outputs+fmt.Sprintf(", o%d: %s.output", i, name)
		}
		config += "    outputs: {x: x, y: y" + outputs + "}\n"
		f := draw.Layout(dagtest.Open(t, config, arrays.ExprKind))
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
