package pool

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Kind is the step kind pool.
var Kind = dag.Kind{
	Name: "pool",
	Doc: "Turns the vectors of a text's tokens into one. It takes `last_hidden_state` (a vector for each token) and " +
		"`attention_mask` (optional: tokens where it is 0 are left out), and gives `embedding` (fp32). " +
		"A local model that nothing else reads [does the pooling itself](batching.md#pooling-in-the-model).",
	New: func() dag.Config { return &config{Mode: Mean} },
}

type config struct {
	Mode      Mode `key:"mode" enum:"mean,cls,max,last,mean_sqrt_len_tokens,weightedmean" doc:"How the vectors are combined. cls takes the first token's, and last the last token's. mean_sqrt_len_tokens divides their sum by the square root of their number, and weightedmean weighs each by its position."`
	Normalize bool `key:"normalize" doc:"Scales the result to length 1."`
	Skip      int  `key:"skip" min:"0" max:"1048576" doc:"How many of the first tokens are left out, such as those of a prompt. If none is left, cls takes the first after all, max fails the row, and the other modes give zeros."`
}

func (c *config) Check(context.Context, *dag.Site) (dag.Signature, error) {
	outputs := func(width int) []dag.Port {
		return []dag.Port{{Name: "embedding", Type: tensor.TypeOf(tensor.FP32, width)}}
	}
	var summary dag.Summary
	if c.Skip == 0 { // a model would pool all the tokens
		summary = dag.Summary{Tensor: "last_hidden_state", Mask: "attention_mask", Mode: string(c.Mode)}
	}
	var pooled bool
	return dag.Signature{
		Inputs: []dag.Port{
			{Name: "last_hidden_state", Type: tensor.TypeOf(tensor.AnyFloat, tensor.Variable, tensor.Variable)},
			{Name: "attention_mask", Type: tensor.TypeOf(tensor.AnyNumber, tensor.Variable), Optional: true},
		},
		Outputs: outputs(tensor.Variable),
		Hooks:   dag.Hooks{AcceptsSummary: summary},
		Bind: func(inputs []dag.Port) ([]dag.Port, error) {
			pooled = inputs[0].Summary != ""
			return outputs(inputs[0].Type.Shape[1]), nil
		},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error { return c.run(in, out, pooled) }).Open,
	}, nil
}

// run pools one row. If the model has pooled already, the hidden state is its result, as a single token.
func (c *config) run(in dag.Row, out *dag.Row, pooled bool) error {
	hidden := in.Values[0]
	var mask []int64
	if given := in.Values[1]; !given.Absent() {
		if pooled {
			given = pooledMask(given)
		}
		if given.Len() != hidden.Dim(0) {
			return dag.Errorf(dag.Invalid, "attention_mask has %d tokens, and last_hidden_state has %d",
				given.Len(), hidden.Dim(0))
		}
		mask = given.Int64s()
	}
	vector, err := poolAfter(c.Skip, c.Mode, hidden.Float32s(), hidden.Dim(1), mask)
	if err != nil {
		return dag.Errorf(dag.Invalid, "%w", err)
	}
	if c.Normalize {
		Normalize(vector)
	}
	out.Values[0] = tensor.Vector(vector)
	return nil
}

// pooledMask returns the mask for the single token of a model that has pooled. The token counts if the text had any.
func pooledMask(mask tensor.Tensor) tensor.Tensor {
	if mask.Len() == 0 {
		return tensor.Zeros(tensor.Int64, 1)
	}
	return mask.Slice(0, 0, 1)
}
