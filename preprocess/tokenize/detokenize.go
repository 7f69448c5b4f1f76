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
	s := &detokenizeStep{config: c, tokenizer: loaded.Tokenizer}
	return dag.Signature{
		Inputs:  inputs,
		Outputs: outputs,
		Caching: dag.Caching{Salt: loaded.Salt(ctx, loaded.Overrides().Decoding)},
		Hooks:   dag.Hooks{NewFollower: s.newFollower},
		Open:    dag.PerRow(s.run).Open,
	}, nil
}

type detokenizeStep struct {
	config    *detokenizeConfig
	tokenizer *tokenizer.Tokenizer
}

func (s *detokenizeStep) newDecoder() *tokenizer.Decoder {
	if s.config.KeepSpaces {
		return s.tokenizer.NewRawDecoder(s.config.SkipSpecial)
	}
	return s.tokenizer.NewDecoder(s.config.SkipSpecial)
}

func (s *detokenizeStep) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	ids, err := idsOf(s.tokenizer, in.Values[0])
	if err != nil {
		return err
	}
	decoder := s.newDecoder()
	text, err := decoder.Next(ids...)
	rest, endErr := decoder.End()
	out.Values[0] = tensor.Scalar(text + rest)
	return cmp.Or(err, endErr)
}

// newFollower returns a decoder for the chunks of one row. A chunk that makes no text final gives an absent tensor.
func (s *detokenizeStep) newFollower() dag.Follower {
	decoder := s.newDecoder()
	return func(values []tensor.Tensor) ([]tensor.Tensor, error) {
		ids, err := idsOf(s.tokenizer, values[0])
		if err != nil {
			return nil, err
		}
		text, err := decoder.Next(ids...)
		if text == "" {
			return []tensor.Tensor{{}}, err
		}
		return []tensor.Tensor{tensor.Scalar(text)}, err
	}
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
