package static

import (
	"errors"
	"fmt"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
	"github.com/tutti-gateway/tutti/backends/internal/safetensors"
)

// The names of a model's tensors.
const (
	sentenceVectors  = "embedding.weight"
	model2VecVectors = "embeddings"
	tokenWeights     = "weights"
	tokenRows        = "mapping"
)

const (
	// maxRows keeps the number of a row exact in a float32, as which a mapping is read.
	maxRows  = 1 << 24
	maxWidth = 1 << 16
)

// A table has a vector for each token.
type table struct {
	vectors kernels.Table
	// rows has each token's row of vectors, where tokens share them. It is nil if a token's id is its row.
	rows []int32
	// weights has what each token's vector is multiplied by. It is nil if that is 1.
	weights []float32
}

// A layout is what a file's header says of its table.
type layout struct {
	vectors             string // the tensor's name
	tokens, rows, width int
	isHalf              bool
	isMapped            bool
	isWeighted          bool
}

// layoutOf checks a table's shapes against the number of tokens.
func layoutOf(find lookup, tokens int) (layout, error) {
	vectors, found := find(sentenceVectors)
	if !found {
		vectors, found = find(model2VecVectors)
	}
	if !found {
		return layout{}, fmt.Errorf("%s has neither the tensor %q nor %q, so it is no table of static embeddings",
			safetensors.SingleFile, model2VecVectors, sentenceVectors)
	}
	if len(vectors.Shape) != 2 || min(vectors.Shape[0], vectors.Shape[1]) < 1 || vectors.Shape[0] > maxRows || vectors.Shape[1] > maxWidth {
		return layout{}, fmt.Errorf("tensor %q has shape %v, expected 1 to %d rows of 1 to %d numbers",
			vectors.Name, vectors.Shape, maxRows, maxWidth)
	}
	_, err := vectors.CountNumbers()
	l := layout{vectors: vectors.Name, tokens: tokens, rows: vectors.Shape[0], width: vectors.Shape[1], isHalf: vectors.Type == "F16"}

	if mapping, found := find(tokenRows); found && l.vectors == model2VecVectors {
		l.isMapped = true
		err = errors.Join(err, checkPerToken(mapping, tokens))
	}
	if weights, found := find(tokenWeights); found && l.vectors == model2VecVectors {
		l.isWeighted = true
		err = errors.Join(err, checkPerToken(weights, tokens))
	}
	if !l.isMapped && l.rows < tokens {
		err = errors.Join(err, fmt.Errorf("tensor %q has %d rows, and the tokenizer has %d tokens", l.vectors, l.rows, tokens))
	}
	return l, err
}

// bytes returns the memory that the table takes, which is all in fp32.
func (l layout) bytes() int64 { return 4 * (int64(l.rows)*int64(l.width) + 2*int64(l.tokens)) }

// read returns the table of a file that has this layout.
func (l layout) read(find lookup) (t *table, err error) {
	if now, err := layoutOf(find, l.tokens); err != nil || now != l {
		return nil, errors.Join(errors.New(safetensors.SingleFile+" has changed since the config was read"), err)
	}
	numbers := func(name string) ([]float32, error) {
		found, _ := find(name)
		return found.Numbers()
	}

	t = &table{vectors: kernels.Table{Width: l.width}}
	t.vectors.Values, err = numbers(l.vectors)
	if err == nil && l.isWeighted {
		t.weights, err = numbers(tokenWeights)
	}
	if err != nil || !l.isMapped {
		return t, err
	}
	mapping, err := numbers(tokenRows)
	if err != nil {
		return nil, err
	}
	t.rows, err = l.checkedRows(mapping)
	return t, err
}

func (l layout) checkedRows(mapping []float32) ([]int32, error) {
	rows := make([]int32, len(mapping))
	for token, row := range mapping {
		rows[token] = int32(row)
		if row < 0 || row >= float32(l.rows) || row != float32(rows[token]) {
			return nil, fmt.Errorf("tensor %q gives token %d the row %v, and the table has %d rows", tokenRows, token, row, l.rows)
		}
	}
	return rows, nil
}
