package dagtest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

// lateReader gets its file when it opens.
type lateReader struct {
	File     string `key:"file" file:"true"`
	Declares bool   `key:"declares"`
}

func (c *lateReader) Check(_ context.Context, site *dag.Site) (dag.Signature, error) {
	if c.Declares {
		site.Weights(func(context.Context) ([]string, error) { return []string{c.File}, nil })
	}
	ports := []dag.Port{{Name: "x", Type: tensor.TypeOf(tensor.Int64)}}
	return dag.Signature{Inputs: ports, Outputs: ports, Open: func(ctx context.Context) (dag.Step, error) {
		_, err := site.Path(ctx, c.File)
		return dag.PerRow(func(*dag.Request, dag.Row, *dag.Row) error { return nil }), err
	}}, nil
}

type complaints struct {
	testing.TB
	said strings.Builder
}

func (c *complaints) Errorf(format string, args ...any) { fmt.Fprintf(&c.said, format, args...) }

func TestAKindMustDeclareWhatItGetsWhenItOpens(t *testing.T) {
	kind := dag.Kind{Name: "late", New: func() dag.Config { return new(lateReader) }}
	const config = `{version: 1, ensembles: {e: {inputs: {x: int64}, ` +
		`steps: [{name: s, kind: late, file: %q, declares: %t}], outputs: {y: s.x}}}}`
	for _, declares := range []bool{false, true} {
		heard := &complaints{TB: t}
		dagtest.Open(heard, fmt.Sprintf(config, testenv.File(t, "weights", ""), declares), kind)
		if strings.Contains(heard.said.String(), "Site.Weights") == declares {
			t.Errorf("with declares: %t, dagtest said %q", declares, &heard.said)
		}
	}
}
