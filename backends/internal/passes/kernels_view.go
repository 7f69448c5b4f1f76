package passes

import (
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// A view is queries, keys, values or their mixture, in one of the layouts that Reshape and Transpose lead through.
type view struct {
	// axes spells each of the tensor's axes as the letters of those that it merges: b for the texts, t for the tokens,
	// h for the heads and d for a head's channels.
	axes []string
	// sizes go by the letter.
	sizes map[rune]size
	scale float64

	// projection made the view, unless it is a mixture.
	projection linear
	mixture    *attention
}

// The layouts that matter, with spaces between their axes.
const (
	statesLayout         = "b t hd"
	byHeadLayout         = "b h t d"
	transposedKeysLayout = "b h d t"
)

func (v view) is(layout string) bool { return strings.Join(v.axes, " ") == layout }

func (v view) sizeOf(letters string) size {
	product := constantSize(1)
	for _, letter := range letters {
		product = product.times(v.sizes[letter])
	}
	return product
}

func (v view) shape() (shape []size) {
	for _, letters := range v.axes {
		shape = append(shape, v.sizeOf(letters))
	}
	return shape
}

func (r *recognizer) recognizeView(n *node, result *value) {
	var (
		v  view
		ok bool
	)
	switch n.operator {
	case "Reshape":
		v, ok = r.reshapedView(n)
	case "Transpose":
		v, ok = r.views[n.input(0)].transposed(onnxir.IntsOf(n.proto, "perm"))
	case "Mul", "Div":
		input, factor := r.scaled(n)
		v, ok = r.views[input]
		v.scale *= factor
	case "MatMul":
		v, ok = r.mixtureOf(n)
	}

	switch {
	case ok && v.mixture != nil && v.is(statesLayout) && v.scale == 1:
		r.attentions[result] = *v.mixture
	case ok:
		r.views[result] = v
	}
}

func (r *recognizer) reshapedView(n *node) (view, bool) {
	target := slices.Clone(r.sizesOf(n.input(1)))
	v, ok := r.views[n.input(0)]
	if projection, isLinear := r.plainLinear(n.input(0)); isLinear && n.input(0).rank != 2 {
		v, ok = splitIntoHeads(projection, r.groupings[projection.x], target)
	}
	if !ok {
		return v, false
	}
	for i, shape := 0, v.shape(); i < min(len(target), len(shape)); i++ {
		if target[i] == constantSize(0) && n.attribute("allowzero", 0) == 0 {
			target[i] = shape[i]
		}
	}
	return v.reshaped(target)
}

var (
	remainder = constantSize(-1)
	// numberOfWindows is what remains beside a fixed size. No size of the states is known to equal it.
	numberOfWindows = numberOfTexts(new(value))
)

// splitIntoHeads returns a projection as a view, if it is about to get the shape [texts, tokens, heads, channels].
func splitIntoHeads(projection linear, grouping *value, target []size) (view, bool) {
	if len(target) != 4 || !target[2].isConstant() || !target[3].isConstant() {
		return view{}, false
	}
	width := int64(projection.out())
	heads := target[2].factor
	channels := target[3].factor
	if heads == -1 && channels > 0 {
		heads = width / channels
	} else if heads > 0 && channels == -1 {
		channels = width / heads
	}

	v := view{axes: strings.Fields(statesLayout), scale: 1, projection: projection}
	v.sizes = map[rune]size{
		'b': numberOfTexts(grouping),
		't': numberOfTokens(grouping),
		'h': constantSize(heads),
		'd': constantSize(channels),
	}
	// One size may be fixed, as in a model for images of one size. The other then follows, wherever it is taken from.
	for i, letter := range "bt" {
		follows := target[1-i].isFixed()
		switch {
		case target[i].isFixed(), follows && target[i].known && !target[i].isConstant():
			v.sizes[letter] = target[i]
		case follows && target[i] == remainder:
			v.sizes[letter] = numberOfWindows
		}
	}
	return v, heads > 0 && heads <= width && channels == width/heads && width%heads == 0
}

// reshaped regroups the view's letters, from both ends toward the axis that takes the remainder.
func (v view) reshaped(target []size) (view, bool) {
	letters := strings.Join(v.axes, "")
	axes := make([]string, len(target))
	rest := slices.Index(target, remainder)

	for i := len(target) - 1; i > rest; i-- {
		count := v.countLetters(len(letters), target[i], func(count int) string { return letters[len(letters)-count:] })
		if i == 0 && v.sizeOf(letters) == target[0] {
			count = len(letters)
		}
		axes[i] = letters[len(letters)-count:]
		letters = letters[:len(letters)-count]
	}
	for i := range max(rest, 0) {
		count := v.countLetters(len(letters), target[i], func(count int) string { return letters[:count] })
		axes[i] = letters[:count]
		letters = letters[count:]
	}
	if rest >= 0 {
		axes[rest] = letters
		letters = ""
	}

	v.axes = axes
	return v, letters == "" && !slices.Contains(axes, "")
}

// countLetters returns the fewest letters that have a size between them, or 0.
func (v view) countLetters(most int, want size, take func(count int) string) int {
	for count := 1; count <= most; count++ {
		if want.known && v.sizeOf(take(count)) == want {
			return count
		}
	}
	return 0
}

func (v view) transposed(order []int64) (view, bool) {
	sorted := slices.Sorted(slices.Values(order))
	if len(order) == 0 || len(order) != len(v.axes) || !slices.Equal(sorted, []int64{0, 1, 2, 3}[:len(order)]) {
		return v, false
	}
	axes := make([]string, len(order))
	for i, from := range order {
		axes[i] = v.axes[from]
	}
	v.axes = axes
	return v, true
}
