package tokenize

import (
	"cmp"
	"context"
	"math"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
	"github.com/tutti-gateway/tutti/tensor"
)

// DetokenizeKind is the step kind detokenize.
var DetokenizeKind = dag.Kind{
	Name: "detokenize",
	Doc: "Turns `ids` back into `text`. An id that is past the vocabulary is skipped, since some models have spare ones. " +
		"After a step that streams, it gives the text piece by piece.",
	New: func() dag.Config { return &detokenizeConfig{SkipSpecial: true} },
}

type detokenizeConfig struct {
	source
	SkipSpecial bool `key:"skip_special_tokens" doc:"Leaves out special tokens, such as padding and the end of the text."`
	KeepSpaces  bool `key:"keep_spaces" doc:"Keeps the spaces before punctuation that a model's clean_up_tokenization_spaces would remove."`
}

func (c *detokenizeConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	inputs := []dag.Port{{Name: "ids", Type: tensor.TypeOf(tensor.AnyInteger, tensor.Variable)}}
	outputs := []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.String)}}
	loaded, err := c.load(ctx, site)
	if err != nil {
		return dag.Signature{Inputs: inputs, Outputs: outputs}, err
	}
	t := loaded.Tokenizer
	newDecoder := t.NewDecoder
	if c.KeepSpaces {
		newDecoder = t.NewRawDecoder
	}
	return dag.Signature{
		Inputs:  inputs,
		Outputs: outputs,
		Caching: dag.Caching{Salt: loaded.Salt(ctx, t.Overrides().Decoding)},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
			ids, err := idsOf(t, in.Values[0])
			if err != nil {
				return err
			}
			decoder := newDecoder(c.SkipSpecial)
			text, err := decoder.Next(ids...)
			rest, endErr := decoder.End()
			out.Values[0] = tensor.Scalar(text + rest)
			return cmp.Or(err, endErr)
		}).Open,
		Hooks: dag.Hooks{NewFollower: func() dag.Follower {
			decoder := newDecoder(c.SkipSpecial)
			return func(values []tensor.Tensor) ([]tensor.Tensor, error) {
				ids, err := idsOf(t, values[0])
				if err != nil {
					return nil, err
				}
				text, err := decoder.Next(ids...)
				if text == "" {
					return []tensor.Tensor{{}}, err
				}
				return []tensor.Tensor{tensor.Scalar(text)}, err
			}
		}},
	}, nil
}

func idsOf(t *tokenizer.Tokenizer, value tensor.Tensor) ([]int32, error) {
	ids := make([]int32, value.Len())
	for i, id := range value.Int64s() {
		if id < 0 || id > math.MaxInt32 {
			return nil, dag.Errorf(dag.Invalid, "ids has %d at index %d, expected a token id from 0 to %d", id, i, t.Size()-1)
		}
		ids[i] = int32(id)
	}
	return ids, nil
}
