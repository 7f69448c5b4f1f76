package transformer_test

import (
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
)

func TestARowThatAModelWouldGetWrongIsRefused(t *testing.T) {
	const dynamic = `{"max_position_embeddings": 4, "n_positions": 64, "rope_scaling": {"rope_type": "dynamic", "factor": 2}}`
	row := func(mask string) string { return `{"input_ids": [3,4,5,6,7], "attention_mask": [` + mask + `]}` }
	for _, c := range []struct{ model, keys, row, want string }{
		{"deberta-sequence", `{}`, row("0,1,1,1,1"), "pad on the right"},
		{"modernbert-sequence", `{}`, row("0,0,0,0,1"), "pad on the right"},
		{"nomic-sequence", dynamic, row("1,1,1,1,1"), "at most 4"},
	} {
		t.Run(c.model, func(t *testing.T) {
			dagtest.Run(t, dagtest.Case{Config: config(altered(t, c.model, c.keys), "", "logits"), Rows: []dagtest.Example{
				{In: `{"input_ids": [3,4], "attention_mask": [1,1]}`},
				{In: c.row, Err: c.want},
			}}, kind)
		})
	}
}

func TestADeBERTaWithTooManyDistancesIsRefused(t *testing.T) {
	folder := altered(t, "deberta-sequence", `{"position_buckets": -1, "max_relative_positions": 4096}`)
	_, err := dagtest.Load(t, config(folder, "", "logits"), kind)
	dagtest.ExpectError(t, err, "4096 distances")
}
