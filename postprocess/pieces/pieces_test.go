package pieces_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
)

func config(keys string) string {
	return fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {v: int64[-1,2], score: fp32[-1]}, steps: [
		{name: s, kind: split, inputs: {v: v, score: score}}, {name: g, kind: gather, %s}], outputs: {v: g.v, n: g.count}}}}`, keys)
}

func TestSplitAndGather(t *testing.T) {
	for keys, want := range map[string][2]string{
		"inputs: {v: s.v}":                                  {`[[1,8],[4,2],[1,2]], "n": 3`, `[]`},
		"inputs: {v: s.index}, when: s.score < 0.8":         {`[0,2], "n": 2`, `[]`},
		"inputs: {v: s.v}, mode: concat":                    {`[1,8,4,2,1,2], "n": 3`, `[]`},
		"inputs: {v: s.v}, mode: mean":                      {`[2,4], "n": 3`, `null`},
		"inputs: {v: s.v}, mode: max":                       {`[4,8], "n": 3`, `null`},
		"inputs: {v: s.v, score: s.score}, mode: best":      {`[4,2], "n": 3`, `null`},
		"inputs: {v: s.v, at: s.index}, mode: best, by: at": {`[1,2], "n": 3`, `null`},
	} {
		c := dagtest.Case{Config: config(keys), Rows: []dagtest.Example{
			{In: `{"v": [[1,8],[4,2],[1,2]], "score": [0.1,0.9,0.5]}`, Out: `{"v": ` + want[0] + `}`},
			{In: `{"v": [], "score": []}`, Out: `{"v": ` + want[1] + `, "n": 0}`},
			{In: `{"v": [[1,2]], "score": [1,2]}`, Err: `"score" has 2 items, and "v" has 1`},
		}}
		t.Run(keys, func(t *testing.T) { dagtest.Run(t, c, pieces.GatherKind, pieces.SplitKind) })
		t.Run(keys, func(t *testing.T) { dagtest.Run(t, c, pieces.SplitKind, pieces.GatherKind) })
	}
}

func TestRefusals(t *testing.T) {
	for keys, want := range map[string]string{
		"mode: list":                         "name its tensors under inputs",
		"inputs: {v: s.v, count: s.v}":       `the name "count" is taken`,
		"inputs: {v: s.v}, mode: best":       `unknown input "score"`,
		"inputs: {v: s.v}, by: v":            "only mode best",
		"inputs: {v: s.score}, mode: concat": "concat joins lists",
	} {
		_, err := dagtest.Load(t, config(keys), pieces.GatherKind, pieces.SplitKind)
		dagtest.ExpectError(t, err, want)
	}
	plan := dagtest.Open(t, config("inputs: {v: s.v}"), pieces.GatherKind, pieces.SplitKind)
	_, err := dagtest.Ask(t, plan, `{"score": [], "v": [`+strings.Repeat("[1,2],", 4096)+`[1,2]]}`)
	dagtest.ExpectError(t, err, "has 4097 items, and the limit is 4096")
	plan = dagtest.Open(t, config("inputs: {v: v, at: s.index}, mode: max"), pieces.GatherKind, pieces.SplitKind)
	_, err = dagtest.Ask(t, plan, `{"score": [`+strings.Repeat("1,", 4095)+`1], "v": [`+strings.Repeat("[1,2],", 4095)+`[1,2]]}`)
	dagtest.ExpectError(t, err, "more memory than one may have")
}
