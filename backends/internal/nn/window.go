package nn

import "github.com/tutti-gateway/tutti/tensor"

// A window makes the indices for attention in which a token sees only those within reach.
type window struct{ reach, heads int }

// queries has the packed token of each query of each tile.
func (w window) queries() index {
	return newIndex("window_queries", tensor.Int64, []string{"tiles", "queries"}, func(p *packing) tensor.Tensor {
		t := w.tile(p)
		return t.tokens(t.firstQuery, t.queries)
	})
}

// keys has the packed token of each key of each tile.
func (w window) keys() index {
	return newIndex("window_keys", tensor.Int64, []string{"tiles", "keys"}, func(p *packing) tensor.Tensor {
		t := w.tile(p)
		return t.tokens(t.firstKey, t.keys)
	})
}

// seen says whether each query of a tile sees each of its keys: a real token within reach.
func (w window) seen() index {
	return newIndex("window_seen", tensor.Bool, []string{"tiles", "queries", "keys"}, func(p *packing) tensor.Tensor {
		return w.tile(p).seen()
	})
}

// results says where each packed token's first head is in a flattened [tiles, heads, queries].
func (w window) results() index {
	return perTokenIndex("window_results", func(p *packing) tensor.Tensor { return p.results(w.heads, w.tile(p).queries) })
}

// A tiling cuts each row of the rectangle into tiles of queries. A tile gets only the keys that its queries can see,
// so time and memory are linear in the row's length.
type tiling struct {
	*packing
	reach         int
	queries, keys int // in each tile
	tilesInRow    int
}

func (w window) tile(p *packing) tiling {
	t := tiling{packing: p, reach: w.reach, queries: w.reach, keys: 3 * w.reach}
	if p.longest <= t.keys {
		t.queries = p.longest
		t.keys = p.longest
	}
	t.tilesInRow = (p.longest + t.queries - 1) / t.queries
	return t
}

func (t tiling) tiles() int { return t.rows() * t.tilesInRow }

// firstQuery returns the column of a tile's first query.
func (t tiling) firstQuery(tile int) int { return tile % t.tilesInRow * t.queries }

// firstKey returns the column of a tile's first key, such that all its keys lie within the row.
func (t tiling) firstKey(tile int) int {
	return max(0, min(t.firstQuery(tile)-t.reach, t.longest-t.keys))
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

func (t tiling) seen() tensor.Tensor {
	seen := make([]bool, 0, t.tiles()*t.queries*t.keys)
	for tile := range t.tiles() {
		row := tile / t.tilesInRow
		firstQuery := t.firstQuery(tile)
		firstKey := t.firstKey(tile)
		for query := firstQuery; query < firstQuery+t.queries; query++ {
			for key := firstKey; key < firstKey+t.keys; key++ {
				seen = append(seen, max(key-query, query-key) <= t.reach && t.isReal(row, key))
			}
		}
	}
	return tensor.New(seen, t.tiles(), t.queries, t.keys)
}
