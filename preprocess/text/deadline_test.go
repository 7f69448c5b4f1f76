package text_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/preprocess/text"
	"github.com/tutti-gateway/tutti/tensor"
)

// impatient is the context of a caller who has left once it has been asked so many times.
type impatient struct {
	context.Context
	left atomic.Int32
}

func (c *impatient) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

func TestTheWorkOnOneLongTextStopsWhenItsCallerLeaves(t *testing.T) {
	const search = `kind: regex, pattern: '(\w+\s*){1,20}!', mode: `
	long := tensor.Scalar(strings.Repeat("a ", 50_000))
	for keys, output := range map[string]string{
		search + "match":             "matched",
		search + "find":              "match",
		search + "find_all":          "matches",
		search + "split":             "parts",
		search + "replace, with: ''": "text",
		"kind: clean, strip_html: true, strip_control: true, normalize: nfkc, case: fold, strip_accents: true": "text",
	} {
		plan := dagtest.Open(t, `{version: 1, ensembles: {e: {inputs: {text: string},
			steps: [{name: s, `+keys+`}], outputs: {y: s.`+output+`}}}}`, text.RegexKind, text.CleanKind)
		ctx := &impatient{Context: t.Context()}
		ctx.left.Store(6)
		if _, err := plan.Run(ctx, &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{long}}}}); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", keys, err)
		}
	}
}
