package transformer

import "github.com/tutti-gateway/tutti/tensor"

// A tiling cuts each row of the rectangle into tiles of queries, for attention within a window. A tile gets only the keys
// that its queries can see, so time and memory are linear in the row's length.
type tiling struct {
	*packing
	queries, keys int // in each tile
	tilesInRow    int
}

func (p *packing) tiling() tiling {
	t := tiling{packing: p, queries: p.reach(), keys: 3 * p.reach()}
	if p.longest <= t.keys {
		t.queries = p.longest
		t.keys = p.longest
	}
	t.tilesInRow = (p.longest + t.queries - 1) / t.queries
	return t
}

func (t tiling) tiles() int { return t.rows() * t.tilesInRow }

func (t tiling) firstQuery(tile int) int { return tile % t.tilesInRow * t.queries }

// firstKey keeps a tile's keys within the row.
func (t tiling) firstKey(tile int) int {
	return max(0, min(t.firstQuery(tile)-t.reach(), t.longest-t.keys))
}

// tokens returns the packed tokens of count places from the first of each tile. The last place stands for any past it.
func (t tiling) tokens(first func(tile int) int, count int) tensor.Tensor {
	all := t.rectangle().Int64s()
	tokens := make([]int64, 0, t.tiles()*count)
	for tile := range t.tiles() {
		row := all[tile/t.tilesInRow*t.longest:][:t.longest]
		for i := range count {
			tokens = append(tokens, row[min(first(tile)+i, t.longest-1)])
		}
	}
	return tensor.New(tokens, t.tiles(), count)
}

func (p *packing) windowQueries() tensor.Tensor {
	t := p.tiling()
	return t.tokens(t.firstQuery, t.queries)
}

func (p *packing) windowKeys() tensor.Tensor {
	t := p.tiling()
	return t.tokens(t.firstKey, t.keys)
}

// windowSeen returns whether each query of a tile sees each of its keys: a real token within reach.
func (p *packing) windowSeen() tensor.Tensor {
	t := p.tiling()
	seen := make([]bool, 0, t.tiles()*t.queries*t.keys)
	for tile := range t.tiles() {
		row := tile / t.tilesInRow
		firstQuery := t.firstQuery(tile)
		firstKey := t.firstKey(tile)
		for query := firstQuery; query < firstQuery+t.queries; query++ {
			for key := firstKey; key < firstKey+t.keys; key++ {
				seen = append(seen, max(key-query, query-key) <= p.reach() && p.isReal(row, key))
			}
		}
	}
	return tensor.New(seen, t.tiles(), t.queries, t.keys)
}
