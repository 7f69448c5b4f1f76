package nn

import (
	"math/bits"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// A packer computes, for each batch of texts, the indices that one graph reads.
//
// The batch arrives as a rectangle of [rows, longest row], with padding. The graph's states have only the packed
// tokens: the real tokens of all rows, end to end. The indices lead between the two.
type packer struct {
	text *Text
	form form
	// addsFillers has the number of packed tokens made round, with rows that have no answer.
	addsFillers bool
	indices     []index
}

// A packing says which tokens of a batch the graph computes, and where they came from.
type packing struct {
	text *Text
	// ids, mask and types are the batch's inputs, flattened. Row r is their part from starts[r] to starts[r+1].
	ids, mask, types []int64
	starts           []int
	longest          int
	// fillers is how many of the last rows are made up, and have no answer.
	fillers int

	// columns has the place within its row of each packed token. Row r has those from bounds[r] to bounds[r+1].
	columns []int
	bounds  []int

	// segmentation is kept once an index has needed it.
	segmentation *segmentation
}

// feed is the graph's engine.Host.Feed.
func (pk *packer) feed(b batch.Batch) ([]tensor.Tensor, error) {
	p, err := pk.pack(b)
	if err != nil {
		return nil, err
	}
	values := make([]tensor.Tensor, len(pk.indices))
	for i, index := range pk.indices {
		values[i] = index.compute(p)
		if index.isRectangular(pk.form) {
			values[i] = tensor.New(values[i].Int64s(), p.rows(), p.longest)
		}
	}
	return values, nil
}

// pack takes a batch whose inputs are those of Text.Inputs.
func (pk *packer) pack(b batch.Batch) (*packing, error) {
	p := &packing{text: pk.text, ids: b.Inputs[0].Int64s(), mask: b.Inputs[1].Int64s()}
	if pk.text.TokenTypes > 0 {
		p.types = b.Inputs[2].Int64s()
	}
	lengths := b.Lengths
	if !b.Ragged {
		lengths = slices.Repeat([]int{b.Inputs[0].Dim(1)}, b.Inputs[0].Dim(0))
	}
	p.longest = slices.Max(lengths)
	if pk.addsFillers {
		lengths = p.addFillers(lengths)
	}

	p.columns = make([]int, 0, len(p.mask))
	p.starts = make([]int, len(lengths)+1)
	p.bounds = make([]int, len(lengths)+1)
	for row, length := range lengths {
		mask := p.mask[p.starts[row]:][:length]
		if mask[0] == 0 && pk.form == packedForm { // which has no mask to hide a first token with
			return nil, dag.Errorf(dag.Invalid, "input %q starts with 0, which packed attention cannot run: pad on the right, "+
				"or give the step packed_attention: false", AttentionMask)
		}
		kept := pk.alwaysKept(mask)
		for column, bit := range mask {
			if bit != 0 || column < kept {
				p.columns = append(p.columns, column)
			}
		}
		p.starts[row+1] = p.starts[row] + length
		p.bounds[row+1] = len(p.columns)
	}
	return p, nil
}

// alwaysKept returns how many of a row's first tokens are packed even if they are masked. That is at least one, so that no
// place ever takes a token of another caller's.
func (pk *packer) alwaysKept(mask []int64) int {
	if pk.form == paddedForm {
		return len(mask)
	}
	kept := 1
	if pk.form == kernelForm { // whose attention takes two tokens to be as far apart as their places among the packed ones
		for column, bit := range mask {
			if bit != 0 {
				kept = column + 1
			}
		}
	}
	return kept
}

// addFillers adds made-up rows, until the number of tokens is a round one. cuBLAS searches for a kernel at each size of
// product that it has not seen, which takes longer than the products of a small batch.
func (p *packing) addFillers(lengths []int) []int {
	var tokens int
	for _, bit := range p.mask {
		tokens += int(bit)
	}
	missing := roundUp(tokens) - tokens
	p.ids = slices.Concat(p.ids, make([]int64, missing))
	p.types = slices.Concat(p.types, make([]int64, missing))
	p.mask = slices.Concat(p.mask, slices.Repeat([]int64{1}, missing))
	lengths = slices.Clip(lengths)
	for ; missing > 0; missing -= p.longest {
		lengths = append(lengths, min(missing, p.longest))
		p.fillers++
	}
	return lengths
}

// roundUp returns the next multiple of 16 that has at most five significant bits.
func roundUp(n int) int {
	unit := 1 << max(4, bits.Len(uint(n))-5)
	return (n + unit - 1) / unit * unit
}

func (p *packing) rows() int { return len(p.bounds) - 1 }

// answers returns the number of the batch's own rows.
func (p *packing) answers() int { return p.rows() - p.fillers }

// columnsOf returns the places of one row's packed tokens.
func (p *packing) columnsOf(row int) []int { return p.columns[p.bounds[row]:p.bounds[row+1]] }

// perToken returns a number for each packed token.
func (p *packing) perToken(number func(row, column int) int64) tensor.Tensor {
	numbers := make([]int64, 0, len(p.columns))
	for row := range p.rows() {
		for _, column := range p.columnsOf(row) {
			numbers = append(numbers, number(row, column))
		}
	}
	return tensor.Vector(numbers)
}
