package nn

// tiledKernel is the attention of texts in the plain and the fused form. Each row of the rectangle is one tile.
func (a attentionBuilder) tiledKernel() kernel {
	rows := a.index(rectangle)
	mix := a.tiledMixer(rows, rows, a.index(rectangleResults(a.Heads)), a.rectangleBias())
	return kernel{attend: func(_ int, x Value, projection Linear) Value {
		return mix(projection.Forward(x))
	}}
}

// windowMixer attends within a.Reach, on the tiles that window.go cuts.
func (a attentionBuilder) windowMixer() mixer {
	a.useReach(a.Reach)
	w := window{reach: a.Reach, heads: a.Heads}
	bias := a.unsqueeze(a.hide(a.index(w.seen())), 1)
	mix := a.tiledMixer(a.index(w.queries()), a.index(w.keys()), a.index(w.results()), bias)
	return func(queries, keys, values Value) Value {
		return mix(a.concat(1, queries, keys, values))
	}
}

// tiledMixer returns a function from packed queries, keys and values, side by side, to their packed mixture.
//
// A tile is some queries and the keys that they see. queryTokens and keyTokens are [tiles, places], and name packed
// tokens. results says where each packed token's first head is in a flattened [tiles, heads, queries].
// With the states cut into one vector for each head, a single Gather both unpacks and transposes them.
func (a attentionBuilder) tiledMixer(queryTokens, keyTokens, results, bias Value) func(Value) Value {
	heads := a.countAlong(a.Ints(a.Heads))
	vectorsOf := func(tokens Value, part int) Value { // [tiles, heads, places]
		first := a.Op("Mul", a.unsqueeze(tokens, 1), a.Scalar(3*a.Heads))
		return a.Op("Add", first, a.Reshape(a.Op("Add", heads, a.Scalar(part*a.Heads)), -1, 1))
	}
	queries := vectorsOf(queryTokens, 0)
	keys := vectorsOf(keyTokens, 1)
	values := vectorsOf(keyTokens, 2)
	tileSize := a.shapeFrom(queryTokens, 1)
	results = a.Op("Add", a.Reshape(results, -1, 1), a.Op("Mul", heads, tileSize))

	return func(x Value) Value {
		x = a.Reshape(x, -1, a.HeadSize)
		mixed := a.dotProduct(a.Op("Gather", x, queries), a.Op("Gather", x, keys), a.Op("Gather", x, values), bias)
		return a.Reshape(a.Op("Gather", a.Reshape(mixed, -1, a.HeadSize), results), -1, a.width())
	}
}
