package pool_test

import (
	"fmt"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/postprocess/pool"
)

func config(hidden, keys string) string {
	return fmt.Sprintf(`
version: 1
ensembles:
  e:
    inputs: {last_hidden_state: %s, attention_mask: {type: int64[-1], optional: true}}
    steps: [{name: p, kind: pool, %s}]
    outputs: {v: p.embedding}`, hidden, keys)
}

func TestModes(t *testing.T) {
	for keys, want := range map[string]string{
		"mode: mean":                 `[2, -3]`,
		"mode: cls":                  `[3, -4]`,
		"mode: max":                  `[3, -2]`,
		"mode: last":                 `[1, -2]`,
		"mode: cls, normalize: true": `[0.6, -0.8]`,
	} {
		for _, hidden := range []string{"fp32[-1,2]", "fp16[-1,-1]"} {
			t.Run(keys+" "+hidden, func(t *testing.T) {
				dagtest.Run(t, dagtest.Case{Config: config(hidden, keys), Rows: []dagtest.Example{
					{In: `{"last_hidden_state": [[3,-4],[1,-2]]}`, Out: `{"v": ` + want + `}`},
					{In: `{"last_hidden_state": [[9,9],[3,-4],[1,-2],[9,9]], "attention_mask": [0,1,1,0]}`, Out: `{"v": ` + want + `}`},
					{In: `{"last_hidden_state": [[0,0]]}`, Out: `{"v": [0,0]}`},
					{In: `{"last_hidden_state": [[1,2]], "attention_mask": [0]}`, Err: "no tokens"},
					{In: `{"last_hidden_state": [[1,2]], "attention_mask": [1,1]}`, Err: "attention_mask has 2 tokens"},
				}}, pool.Kind)
			})
		}
	}
}

func TestWrongInputIsRefusedAtLoad(t *testing.T) {
	_, err := dagtest.Load(t, config("fp32[384]", "mode: mean"), pool.Kind)
	dagtest.ExpectError(t, err, `test.yaml:6: step "p": input "last_hidden_state" needs float[-1,-1], but last_hidden_state is fp32[384]`)
}

func TestSkippedTokensKeepTheirPositions(t *testing.T) {
	for keys, want := range map[string]struct{ some, none string }{
		"mode: mean":                 {`[4.5]`, `[0]`},
		"mode: cls":                  {`[2]`, `[50]`},
		"mode: last":                 {`[7]`, `[0]`},
		"mode: weightedmean":         {`[5]`, `[0]`},
		"mode: mean_sqrt_len_tokens": {`[6.363961]`, `[0]`},
	} {
		t.Run(keys, func(t *testing.T) {
			dagtest.Run(t, dagtest.Case{Config: config("fp32[-1,1]", "skip: 1, "+keys), Rows: []dagtest.Example{
				{In: `{"last_hidden_state": [[50],[2],[7]]}`, Out: `{"v": ` + want.some + `}`},
				{In: `{"last_hidden_state": [[9],[50],[2],[7],[9]], "attention_mask": [0,1,1,1,0]}`, Out: `{"v": ` + want.some + `}`},
				{In: `{"last_hidden_state": [[50]]}`, Out: `{"v": ` + want.none + `}`},
			}}, pool.Kind)
		})
	}
	dagtest.Run(t, dagtest.Case{Config: config("fp32[-1,1]", "skip: 1, mode: max"), Rows: []dagtest.Example{
		{In: `{"last_hidden_state": [[50],[2],[7]]}`, Out: `{"v": [7]}`},
		{In: `{"last_hidden_state": [[50]]}`, Err: "no tokens"},
	}}, pool.Kind)
}
