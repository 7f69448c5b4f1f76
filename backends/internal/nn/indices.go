package nn

import (
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

// An index is an input of the graph that Go computes from a batch's packing. In the graph, that would take operators
// such as NonZero, for whose results a GPU has to wait.
type index struct {
	name    string
	dtype   tensor.DType
	axes    []string
	compute func(*packing) tensor.Tensor
}

// packedAxis runs along the packed tokens.
const packedAxis = "packed"

func newIndex(name string, dtype tensor.DType, axes []string, compute func(*packing) tensor.Tensor) index {
	return index{name: name, dtype: dtype, axes: axes, compute: compute}
}

func perTokenIndex(name string, compute func(*packing) tensor.Tensor) index {
	return newIndex(name, tensor.Int64, []string{packedAxis}, compute)
}

// For embeddings, pooling and outputs.
var (
	packedIDs   = perTokenIndex("packed_ids", func(p *packing) tensor.Tensor { return p.packed(p.ids) })
	packedTypes = perTokenIndex("packed_types", func(p *packing) tensor.Tensor { return p.packed(p.types) })
	positions   = perTokenIndex("positions", (*packing).positions)
	firstTokens = newIndex("first_tokens", tensor.Int64, []string{batchAxis.Name}, (*packing).firstTokens)
	lastTokens  = newIndex("last_tokens", tensor.Int64, []string{batchAxis.Name}, (*packing).lastTokens)
	rectangle   = newIndex("rectangle", tensor.Int64, []string{batchAxis.Name, tokenAxis.Name}, (*packing).rectangle)
	tokenOwners = perTokenIndex("token_owners", (*packing).owners)
	tokenShares = newIndex("token_shares", tensor.FP32, []string{"averages"}, (*packing).shares)
)

// For streaming attention.
var (
	tokenPlaces   = perTokenIndex("token_places", (*packing).places)
	rectangleSeen = newIndex("rectangle_seen", tensor.Bool, rectangle.axes, (*packing).seen)
)

// rectangleResults is for tiled attention, with a tile for each row.
func rectangleResults(heads int) index {
	name := "rectangle_results_" + strconv.Itoa(heads) // an encoder and its decoder may differ in them
	return perTokenIndex(name, func(p *packing) tensor.Tensor { return p.results(heads, p.longest) })
}

// For packed attention. Its operator expects padding only on the right, so these describe the rows with the gaps in
// their masks closed. The kernels read closedSeen too, and their rows have no gaps.
var (
	rowBounds     = newIndex("row_bounds", tensor.Int32, []string{"bounds"}, (*packing).rowBounds)
	tokenOffsets  = newIndex("token_offsets", tensor.Int32, []string{"rows", "room"}, (*packing).offsets)
	closedSeen    = newIndex("closed_seen", tensor.Bool, []string{"rows", "room"}, (*packing).closedSeen)
	closedColumns = newIndex("closed_columns", tensor.Int32, []string{"layouts", "room"}, (*packing).closedColumns)
)

// index returns an index's value. The first use makes it an input of the graph, which Go then computes for each batch.
func (g *graph) index(i index) Value {
	if value, declared := g.indexValues[i.name]; declared {
		return value
	}
	value := g.addInput(i.declare(g.text, g.form))
	if i.isRectangular(g.form) {
		value = g.Reshape(value, -1)
	}
	g.indices = append(g.indices, i)
	g.indexValues[i.name] = value
	return value
}

// isRectangular reports whether an index for each token is passed with the rectangle's axes, so that TensorRT can bound them.
func (i index) isRectangular(f form) bool { return f == paddedForm && i.axes[0] == packedAxis }

func (i index) declare(text *Text, f form) batch.Tensor {
	names := i.axes
	if i.isRectangular(f) {
		names = rectangle.axes
	}
	declared := batch.Tensor{Name: i.name, DType: i.dtype}
	for _, name := range names {
		axis := batch.Axis{Size: tensor.Variable, Name: name}
		if name == tokenAxis.Name {
			axis = text.tokenAxis()
		}
		declared.Axes = append(declared.Axes, axis)
	}
	return declared
}

// packed returns the packed tokens' elements of an input.
func (p *packing) packed(input []int64) tensor.Tensor {
	return p.perToken(func(row, column int) int64 { return input[p.starts[row]+column] })
}

// positions returns each token's row in the table of positions.
func (p *packing) positions() tensor.Tensor {
	if !p.text.CountsFromPad {
		return p.perToken(func(_, column int) int64 { return int64(column) })
	}
	all := make([]int64, len(p.ids))
	pad := int64(p.text.PadID)
	for row := range p.rows() {
		position := pad
		for at := p.starts[row]; at < p.starts[row+1]; at++ {
			all[at] = pad
			if p.ids[at] != pad {
				position++
				all[at] = position
			}
		}
	}
	return p.packed(all)
}

// firstTokens returns the first packed token of each row that has an answer.
func (p *packing) firstTokens() tensor.Tensor {
	return tensor.Vector(convert[int64](p.bounds[:p.answers()]))
}

// lastTokens returns the last packed token that counts in each row that has an answer, or its first if none does.
func (p *packing) lastTokens() tensor.Tensor {
	tokens := convert[int64](p.bounds[:p.answers()])
	for row := range tokens {
		for i, column := range slices.Backward(p.columnsOf(row)) {
			id := int(p.ids[p.starts[row]+column])
			isSkipped := p.text.PoolingSkipsPad && id == p.text.PadID || p.text.EndID != nil && id != *p.text.EndID
			if p.isReal(row, column) && !isSkipped {
				tokens[row] += int64(i)
				break
			}
		}
	}
	return tensor.Vector(tokens)
}

// rectangle returns the packed token of each place. Padding takes the last real token before it.
func (p *packing) rectangle() tensor.Tensor {
	tokens := make([]int64, 0, p.rows()*p.longest)
	for row := range p.rows() {
		token := p.bounds[row]
		for column := range p.longest {
			if next := token + 1; next < p.bounds[row+1] && p.columns[next] == column {
				token = next
			}
			tokens = append(tokens, int64(token))
		}
	}
	return tensor.New(tokens, p.rows(), p.longest)
}

// places returns each token's place in the flattened rectangle.
func (p *packing) places() tensor.Tensor {
	return p.perToken(func(row, column int) int64 { return int64(row*p.longest + column) })
}

func (p *packing) isReal(row, column int) bool { return p.mask[p.starts[row]+column] != 0 }

// seen returns whether each place of the rectangle has a real token.
func (p *packing) seen() tensor.Tensor {
	seen := make([]bool, p.rows()*p.longest)
	for row := range p.rows() {
		for _, column := range p.columnsOf(row) {
			seen[row*p.longest+column] = p.isReal(row, column)
		}
	}
	return tensor.New(seen, p.rows(), p.longest)
}

// owners returns the row in whose average each token counts, or -1.
func (p *packing) owners() tensor.Tensor {
	return p.perToken(func(row, column int) int64 {
		if row >= p.answers() || !p.isReal(row, column) {
			return -1
		}
		return int64(row)
	})
}

// shares returns the weight of one token in each row's average. Zeros make their number round, as fillers do the tokens'.
func (p *packing) shares() tensor.Tensor {
	shares := make([]float32, roundUp(p.answers()))
	for row := range p.answers() {
		var count int64
		for _, bit := range p.mask[p.starts[row]:p.starts[row+1]] {
			count += bit
		}
		shares[row] = 1 / float32(max(1, count))
	}
	return tensor.Vector(shares)
}

// results returns where each token's first head is in a flattened [tiles, heads, queries].
func (p *packing) results(heads, queries int) tensor.Tensor {
	tilesInRow := (p.longest + queries - 1) / queries
	return p.perToken(func(row, column int) int64 {
		tile := row*tilesInRow + column/queries
		return int64(tile*heads*queries + column%queries)
	})
}

// rowBounds returns where each row begins among the packed tokens, and where the last one ends.
func (p *packing) rowBounds() tensor.Tensor { return tensor.Vector(convert[int32](p.bounds)) }

// room returns the length of the rectangle that packed attention is told of. Its kernel for a bias takes multiples of 8.
func (p *packing) room() int { return (p.longest + 7) &^ 7 }

// offsets returns the places of the packed tokens in a flattened [rows, room], and then those of the padding.
func (p *packing) offsets() tensor.Tensor {
	room := p.room()
	offsets := make([]int32, p.rows()*room)
	token := 0
	padding := len(p.columns)
	for row := range p.rows() {
		length := len(p.columnsOf(row))
		for i := range length {
			offsets[token+i] = int32(row*room + i)
		}
		for i := range room - length {
			offsets[padding+i] = int32(row*room + length + i)
		}
		token += length
		padding += room - length
	}
	return tensor.New(offsets, p.rows(), room)
}

// closedSeen returns whether each place of [rows, room] has a real token, once the gaps are closed.
func (p *packing) closedSeen() tensor.Tensor {
	seen := make([]bool, p.rows()*p.room())
	for row := range p.rows() {
		for i, column := range p.columnsOf(row) {
			seen[row*p.room()+i] = p.isReal(row, column)
		}
	}
	return tensor.New(seen, p.rows(), p.room())
}

// closedColumns returns the column that each place of [rows, room] had before the gaps were closed.
// Where no mask has a gap, one row stands for all, and so they share one bias.
func (p *packing) closedColumns() tensor.Tensor {
	rows := 1
	room := p.room()
	for row := range p.rows() {
		own := p.columnsOf(row)
		if hasGap := own[len(own)-1] >= len(own); hasGap {
			rows = p.rows()
		}
	}
	columns := make([]int32, rows*room)
	for row := range rows {
		for i := range p.longest {
			columns[row*room+i] = int32(i)
		}
		copy(columns[row*room:], convert[int32](p.columnsOf(row)))
	}
	return tensor.New(columns, rows, room)
}

func convert[T int32 | int64](numbers []int) []T {
	converted := make([]T, len(numbers))
	for i, n := range numbers {
		converted[i] = T(n)
	}
	return converted
}
