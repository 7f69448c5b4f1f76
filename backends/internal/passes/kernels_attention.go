package passes

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/operators"
)

// An attention is self-attention, from the states that it projects to the mixture with its heads side by side.
type attention struct {
	scores
	// projection gives the queries, the keys and the values.
	projection linear
}

// keepsGrouping reports whether the texts are known to be those of the states. A fixed size may be that of a window.
func (a attention) keepsGrouping() bool {
	return !a.queries.sizes['b'].isFixed() && !a.queries.sizes['t'].isFixed()
}

// scores are [texts, heads, queries, keys], before or after their softmax.
type scores struct {
	queries, keys view
	scale         float64
	biases        []bias
	areWeights    bool
	zeroIfBlind   bool
}

// A bias is a tensor that is added to the scores. If where is not nil, it is a scalar that takes their place where that is true.
type bias struct {
	added, where *value
}

// hidingScore is so low that adding it to a score gives the same as putting it in the score's place.
const hidingScore = -1e15

func (r *recognizer) recognizeScores(n *node, result *value) {
	var (
		s  scores
		ok bool
	)
	switch n.operator {
	case "MatMul":
		s = scores{queries: r.views[n.input(0)], keys: r.views[n.input(1)]}
		s.scale = s.queries.scale * s.keys.scale
		ok = s.queries.is(byHeadLayout) && s.keys.is(transposedKeysLayout)
	case "Mul", "Div":
		input, factor := r.scaled(n)
		s, ok = r.rawScores(input)
		s.scale *= factor
		ok = ok && len(s.biases) == 0
	case "Add":
		s, ok = r.biasedScores(n)
	case "Where":
		s, ok = r.selectedScores(n)
	case "Softmax":
		s, ok = r.rawScores(n.input(0))
		s.areWeights = true
		ok = ok && r.isOverKeys(n)
	case "Cast", "Identity":
		s, ok = r.scores[n.input(0)]
		ok = ok && n.attribute("to", int64(onnxir.Float32)) == int64(onnxir.Float32)
	}
	if ok {
		r.scores[result] = s
	}
}

// rawScores returns scores that have not been through their softmax.
func (r *recognizer) rawScores(v *value) (scores, bool) {
	s, ok := r.scores[v]
	return s, ok && !s.areWeights
}

func (r *recognizer) isOverKeys(softmax *node) bool {
	const lastAxisOpset = 13 // from which the default axis is the last
	axis := softmax.attribute("axis", 1)
	if r.graph.Opset() >= lastAxisOpset {
		axis = softmax.attribute("axis", -1)
	}
	return axis == -1 || axis == 3
}

func (s scores) with(b bias) (scores, bool) {
	const mostBiases = 4
	s.biases = append(slices.Clip(s.biases), b)
	return s, len(s.biases) <= mostBiases
}

// biasedScores does not add one mask to another. The operator would sum the two first, which differs where they cancel.
func (r *recognizer) biasedScores(add *node) (scores, bool) {
	isMask := func(b bias) bool { return !r.dependsOnWeights(b.added) }
	for _, pair := range add.bothOrders() {
		if s, ok := r.rawScores(pair[0]); ok {
			b := bias{added: pair[1]}
			if isMask(b) && slices.ContainsFunc(s.biases, isMask) {
				return s, false
			}
			return s.with(b)
		}
	}
	return scores{}, false
}

// selectedScores recognizes a mask that is filled in, and PyTorch's guard against a query that sees no key.
func (r *recognizer) selectedScores(where *node) (scores, bool) {
	s, ok := r.scores[where.input(2)]
	filler, isScalar := r.scalar(where.input(1))
	if !ok || !isScalar {
		return s, false
	}
	if s.areWeights {
		s.zeroIfBlind = true
		test := where.input(0).madeBy("IsNaN")
		return s, filler == 0 && test != nil && test.input(0) == where.input(2)
	}
	s, ok = s.with(bias{added: where.input(1), where: r.unexpanded(where.input(0))})
	return s, ok && filler < hidingScore
}

// unexpanded returns a mask as it was before it was given the shape of the scores, for which it would need them.
func (r *recognizer) unexpanded(mask *value) *value {
	inner := mask
	if cast := mask.madeBy("Cast"); cast != nil {
		inner = cast.input(0)
	}
	expand := inner.madeBy("Expand")
	if expand == nil {
		return mask
	}
	if shape := expand.input(1).madeBy("Shape"); shape != nil {
		if _, ofScores := r.scores[shape.input(0)]; ofScores {
			return expand.input(0)
		}
	}
	return mask
}

// mixtureOf returns the result of a MatMul of attention's weights and its values, if all come from the same states.
func (r *recognizer) mixtureOf(product *node) (view, bool) {
	s := r.scores[product.input(0)]
	values := r.views[product.input(1)]
	if !s.areWeights || !values.is(byHeadLayout) || values.mixture != nil {
		return view{}, false
	}

	valueWeights := values.projection.parts[0]
	joined := values.projection
	joined.parts = nil
	for _, part := range []view{s.queries, s.keys, values} {
		sameStates := part.mixture == nil && part.projection.x == joined.x
		weights := part.projection.parts[0]
		sameInputs := weights.in == valueWeights.in && weights.byInput == valueWeights.byInput
		if !sameStates || !sameInputs || !maps.Equal(part.sizes, values.sizes) {
			return view{}, false
		}
		joined.parts = append(joined.parts, weights)
	}
	values.mixture = &attention{scores: s, projection: joined}
	return values, true
}

func (w *kernelWriter) writeAttention(a attention) onnxir.Value {
	settings := operators.Attention{
		Heads:       int(a.queries.sizes['h'].factor),
		Scale:       float32(a.scale),
		ZeroIfBlind: a.zeroIfBlind,
		Bias:        w.writeSum(a.biases),
	}
	states := w.writeLinear(a.projection)
	if !a.keepsGrouping() {
		shape := []int{-1, -1, a.projection.out()}
		for i, letter := range "bt" {
			if s := a.queries.sizes[letter]; s.isFixed() {
				shape[i] = int(s.factor)
			}
		}
		states = w.graph.Reshape(states, shape...)
	}
	return w.operators.Attention(settings, states, "", "")
}

// writeSum returns the sum of some biases, or "" if there are none.
func (w *kernelWriter) writeSum(biases []bias) onnxir.Value {
	var key string
	for _, b := range biases {
		key += fmt.Sprint(keyOf(b.added, b.where), ";")
	}
	if sum, ok := w.sums[key]; ok {
		return sum
	}

	g := w.graph
	var sum onnxir.Value
	for _, b := range biases {
		added := w.write(b.added)
		switch {
		case b.where != nil && sum == "":
			sum = g.Op("Where", g.Cast(w.write(b.where), onnxir.Bool), added, g.Real(onnxir.Float32, 0))
		case b.where != nil:
			sum = g.Op("Where", g.Cast(w.write(b.where), onnxir.Bool), added, sum)
		case sum == "":
			sum = added
		default:
			sum = g.Op("Add", sum, added)
		}
	}
	w.sums[key] = sum
	return sum
}
