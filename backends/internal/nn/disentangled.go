package nn

import (
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
	"github.com/tutti-gateway/tutti/tensor"
)

// Disentangled describes DeBERTa's attention. Its score is a sum of up to three products: of the query and the key, of
// the query and a key for the distance between the two, and of the key and a query for that distance.
type Disentangled struct {
	Buckets LogBuckets
	// Products is the number of products that the scores are scaled for.
	Products int
	// Project returns a layer's keys and queries for each bucket, from RelativePositions.Project. Either may be empty.
	Project func(layer int) (keys, queries Value)
}

// DisentangledAttention returns attention among the tokens of each text. Of config, it reads only the sizes.
func (m Module) DisentangledAttention(config AttentionConfig, d Disentangled) Attention {
	a := disentangledBuilder{attentionBuilder{graph: m.graph, AttentionConfig: config}, d}
	if a.form == kernelForm {
		return Attention{a.attentionBuilder, a.onKernels()}
	}
	return Attention{a.attentionBuilder, a.inTiles()}
}

type disentangledBuilder struct {
	attentionBuilder
	Disentangled
}

func (a disentangledBuilder) scale() float32 {
	return float32(1 / math.Sqrt(float64(a.Products*a.HeadSize)))
}

// onKernels computes no padding, and holds no matrix of scores.
func (a disentangledBuilder) onKernels() kernel {
	settings := operators.Disentangled{
		Heads:   a.Heads,
		Scale:   a.scale(),
		Starts:  a.index(firstTokens),
		Bias:    a.unsqueeze(a.hide(a.index(closedSeen)), 1, 2),
		Buckets: a.Ints(a.Buckets.byDistance(a.text.MaxTokens - 1)...),
	}
	return kernel{attend: func(layer int, x Value, projection Linear) Value {
		keys, queries := a.Project(layer)
		return a.kernels.DisentangledAttention(settings, projection.Forward(x), keys, queries)
	}}
}

// inTiles is for every other form. No operator of ONNX Runtime's adds these products without a bias for all pairs of
// tokens, so this goes through the rectangle a tile of queries at a time, and holds the scores of one tile.
func (a disentangledBuilder) inTiles() kernel {
	a.needsVendorOperators = true
	a.needsRectangle = true
	rows := a.index(rectangle)
	tiles := []onnxir.Sequence{{Value: a.index(tileColumns), Type: onnxir.Int64}}
	results := a.index(tileResults)
	used := a.index(usedBuckets(a.Buckets))
	scale := a.Real(onnxir.Float32, a.scale())

	// A CPU computes in fp32 in any case. Left to cast fp16 by itself, ONNX Runtime gives two values one name, and crashes.
	typ := onnxir.Float32
	if a.form.fuses() {
		typ = a.stateType
	}
	bias := a.Cast(a.unsqueeze(a.hide(a.mask()), 1, 2), typ)
	byHead := func(x, places Value, order ...int) Value {
		return a.transpose(a.Op("Gather", a.Reshape(a.Cast(x, typ), -1, a.Heads, a.HeadSize), places), order...)
	}

	return kernel{attend: func(layer int, x Value, projection Linear) Value {
		queries, keys, values := a.splitInThree(projection.Forward(x), 1)
		t := tileOperands{
			queries: byHead(a.Op("Mul", queries, a.real(a.scale())), rows, 0, 2, 1, 3),
			keys:    byHead(keys, rows, 0, 2, 1, 3),
			values:  byHead(values, rows, 0, 2, 1, 3),
			bias:    bias,
		}
		positionKeys, positionQueries := a.Project(layer)
		if positionKeys != "" {
			t.positionKeys = byHead(positionKeys, used, 1, 2, 0)
		}
		if positionQueries != "" {
			positionQueries = byHead(a.Op("Mul", positionQueries, scale), used, 1, 2, 0)
			t.keysByBucket = a.Reshape(a.Op("MatMul", t.keys, positionQueries), 0, 0, -1)
		}

		mixed := a.Scan(tiles, typ, func(tile []Value) Value { return a.mixTile(t, tile[0]) })
		return a.Cast(a.Op("Gather", a.Reshape(mixed, -1, a.width()), results), a.stateType)
	}}
}

// tileOperands are what all tiles of one layer read.
type tileOperands struct {
	// These are [rows, heads, tokens, channels].
	queries, keys, values Value
	// bias hides the masked keys.
	bias Value
	// These may be empty. positionKeys is [heads, channels, used buckets], and keysByBucket is the product of each key
	// with each bucket's query, as [rows, heads, tokens × used buckets].
	positionKeys, keysByBucket Value
}

// mixTile returns the mixtures for the queries in some columns, as [rows, columns, heads, channels].
func (a disentangledBuilder) mixTile(t tileOperands, columns Value) Value {
	queries := a.gather(2, t.queries, columns)
	scores := a.With(onnxir.Int("transB", 1)).Op("com.microsoft.FusedMatMul", queries, t.keys)

	keyColumns := a.countAlong(a.shapeFrom(a.index(rectangle), 1))
	distances := a.Op("Sub", a.Reshape(columns, -1, 1), keyColumns)
	buckets := a.Op("Gather", a.index(bucketPlaces(a.Buckets)), distances)
	// pick takes [rows, heads, tokens × used buckets] to the product of each score, given whose token each score reads.
	pick := func(products, tokens Value) Value {
		starts := a.Op("Mul", tokens, a.Op("Shape", a.index(usedBuckets(a.Buckets))))
		return a.gather(2, products, a.Op("Add", starts, buckets))
	}
	if t.positionKeys != "" {
		inTile := a.Reshape(a.countAlong(a.Op("Shape", columns)), -1, 1)
		queriesByBucket := a.Reshape(a.Op("MatMul", queries, t.positionKeys), 0, 0, -1)
		scores = a.Op("Add", scores, pick(queriesByBucket, inTile))
	}
	if t.keysByBucket != "" {
		scores = a.Op("Add", scores, pick(t.keysByBucket, keyColumns))
	}
	return a.transpose(a.weighValues(scores, t.bias, t.values), 0, 2, 1, 3)
}

// mostTileQueries bounds the scores that are held at once.
const mostTileQueries = 128

// The indices of inTiles.
var (
	// tileColumns has the columns of each tile's queries. The last column stands for any past it.
	tileColumns = newIndex("tile_columns", tensor.Int64, []string{"tiles", "queries"}, func(p *packing) tensor.Tensor {
		tiles, queries := p.queryTiles()
		columns := make([]int64, tiles*queries)
		for i := range columns {
			columns[i] = int64(min(i, p.longest-1))
		}
		return tensor.New(columns, tiles, queries)
	})
	// tileResults says where each packed token is in a flattened [tiles, rows, queries].
	tileResults = perTokenIndex("tile_results", func(p *packing) tensor.Tensor {
		_, queries := p.queryTiles()
		return p.perToken(func(row, column int) int64 { return int64((column/queries*p.rows()+row)*queries + column%queries) })
	})
)

// queryTiles cuts the longest row into tiles of one size.
func (p *packing) queryTiles() (tiles, queries int) {
	tiles = (p.longest + mostTileQueries - 1) / mostTileQueries
	return tiles, (p.longest + tiles - 1) / tiles
}

// usedBuckets lists the buckets that the batch's distances fall in. A short text needs few of them.
func usedBuckets(b LogBuckets) index {
	return newIndex("used_buckets", tensor.Int64, []string{"buckets"}, func(p *packing) tensor.Tensor {
		var used []int64
		for bucket := b.Of(1 - p.longest); bucket <= b.Of(p.longest-1); bucket++ {
			used = append(used, int64(bucket))
		}
		return tensor.Vector(used)
	})
}

// bucketPlaces has the place among usedBuckets of each distance. Negative distances count from the end, as in a Gather.
func bucketPlaces(b LogBuckets) index {
	return newIndex("bucket_places", tensor.Int64, []string{"distances"}, func(p *packing) tensor.Tensor {
		places := make([]int64, 2*p.longest-1)
		first := b.Of(1 - p.longest)
		for distance := 1 - p.longest; distance < p.longest; distance++ {
			places[(distance+len(places))%len(places)] = int64(b.Of(distance) - first)
		}
		return tensor.Vector(places)
	})
}
