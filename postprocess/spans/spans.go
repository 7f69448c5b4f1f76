// Package spans turns a model's scores for tokens into stretches of the caller's own text:
// named entities, and the answer to a question.
package spans

import (
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// tokenPorts are the outputs of the tokenizer that both kinds read.
func tokenPorts() []dag.Port {
	return []dag.Port{
		{Name: "offsets", Type: tensor.TypeOf(tensor.AnyInteger, tensor.Variable, 2)},
		{Name: "sequence_ids", Type: tensor.TypeOf(tensor.AnyInteger, tensor.Variable)},
		{Name: "word_ids", Type: tensor.TypeOf(tensor.AnyInteger, tensor.Variable)},
	}
}

// The positions within tokenPorts.
const (
	offsetsPort = iota
	sequenceIDsPort
	wordIDsPort
)

// The sequence ids of a tokenizer's text and text_pair.
const (
	firstText  = 0
	secondText = 1
)

// A token is one token of the text that spans are sought in: not a special token, nor one of the other text of a pair.
type token struct {
	position   int // among all the tokens of the row
	start, end int // in code points
	word       int64
}

// tokensOf returns the tokens of one sequence of a row, given the values of tokenPorts.
// The tokens are checked against the length of that sequence's text, and against the model's scores.
func tokensOf(values []tensor.Tensor, sequence int64, textLength int, scores ...tensor.Tensor) ([]token, error) {
	offsets := values[offsetsPort].Int64s()
	sequences := values[sequenceIDsPort].Int64s()
	words := values[wordIDsPort].Int64s()
	count := len(sequences)
	if len(offsets) != 2*count || len(words) != count {
		return nil, dag.Errorf(dag.Invalid,
			"offsets, sequence_ids and word_ids have %d, %d and %d tokens: wire them from one step",
			len(offsets)/2, count, len(words))
	}
	for _, s := range scores {
		if s.Dim(0) != count {
			return nil, dag.Errorf(dag.Invalid, "the logits are for %d tokens, but the offsets are for %d", s.Dim(0), count)
		}
	}
	var tokens []token
	for i := range count {
		if sequences[i] != sequence {
			continue
		}
		start := offsets[2*i]
		end := offsets[2*i+1]
		if start < 0 || end < start || end > int64(textLength) {
			return nil, dag.Errorf(dag.Invalid,
				"token %d lies at %d to %d, but the text has %d code points: wire the text that was tokenized",
				i, start, end, textLength)
		}
		tokens = append(tokens, token{position: i, start: int(start), end: int(end), word: words[i]})
	}
	return tokens, nil
}

// softmax returns the probabilities for some logits, of which there is at least one.
func softmax(logits []float32) ([]float64, error) {
	top := float64(slices.Max(logits))
	sum := 0.0
	probabilities := make([]float64, len(logits))
	for i, logit := range logits {
		probabilities[i] = math.Exp(float64(logit) - top)
		sum += probabilities[i]
	}
	if math.IsNaN(sum) {
		return nil, dag.Errorf(dag.Internal, "the logits hold %v, expected finite numbers", top)
	}
	for i := range probabilities {
		probabilities[i] /= sum
	}
	return probabilities, nil
}
