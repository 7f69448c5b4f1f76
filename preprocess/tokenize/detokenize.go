package tokenize

import (
	"context"
	"math"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Detokenize is the step kind detokenize.
var Detokenize = dag.Kind{
	Name: "detokenize",
	Doc:  "Turns `ids` back into `text`. An id that is past the vocabulary is skipped, since some models have spare ones.",
	New:  func() dag.Config { return &detokenizeConfig{SkipSpecial: true} },
}

type detokenizeConfig struct {
	source
	SkipSpecial bool `key:"skip_special_tokens" doc:"Leaves out special tokens, such as padding and the end of the text."`
}

func (c *detokenizeConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	t, err := c.load(ctx, site)
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "ids", Type: tensor.TypeOf(tensor.AnyInteger, tensor.Variable)}},
		Outputs: []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.String)}},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
			ids := make([]int32, in.Values[0].Len())
			for i, id := range in.Values[0].Int64s() {
				if id < 0 || id > math.MaxInt32 {
					return dag.Errorf(dag.Invalid, "ids has %d at index %d, expected a token id from 0 to %d", id, i, t.Size()-1)
				}
				ids[i] = int32(id)
			}
			text, err := t.Decode(ids, c.SkipSpecial)
			out.Values[0] = tensor.Scalar(text)
			return err
		}).Open,
	}, err
}
