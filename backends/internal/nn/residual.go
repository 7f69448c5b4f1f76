package nn

// An Update is what attention or a feed-forward layer adds to the states, by AddAndNorm or Residual.Add.
// Its last linear layer is not applied until then, so that one operator can add the bias and the states, and normalize.
type Update struct {
	input Value
	last  Linear
	// norm, if not nil, normalizes the last layer's result.
	norm Norm
	// selectTokens, if not nil, takes the states to the only tokens that input has.
	selectTokens func(Value) Value
}

// Normed returns the update that adds a norm of this one.
func (u Update) Normed(norm Norm) Update {
	u.norm = norm
	return u
}

// addedTo returns the sum of the update and some states.
func (u Update) addedTo(x Value) Value {
	if u.norm == nil {
		return u.last.addedTo(x, u.input)
	}
	return u.last.graph.Op("Add", u.norm.Forward(u.last.Forward(u.input)), x)
}

// AddAndNorm returns norm(x + update). It ends each half of a layer in a model whose norms come last, as BERT's do.
func AddAndNorm(x Value, update Update, norm Norm) Value {
	normed, _ := norm.addAndNorm(update.matching(x), update, false)
	return normed
}

// matching returns the states of the tokens that the update is for.
func (u Update) matching(x Value) Value {
	if u.selectTokens == nil {
		return x
	}
	return u.selectTokens(x)
}

// A Residual is the states of a model whose norms come first: each half of a layer reads a norm of the states, and
// adds to them. A call of Norm must follow each call of Add.
type Residual struct {
	states  Value
	pending *Update
}

// NewResidual returns states that begin as x.
func NewResidual(x Value) *Residual { return &Residual{states: x} }

// Add adds an update to the states.
func (r *Residual) Add(update Update) {
	if r.pending != nil {
		panic("nn: two updates were added to a Residual with no Norm between them")
	}
	r.pending = &update
}

// Norm returns a norm of the states, which stay as they are.
func (r *Residual) Norm(norm Norm) Value {
	if r.pending == nil {
		return norm.Forward(r.states)
	}
	normed, sum := norm.addAndNorm(r.pending.matching(r.states), *r.pending, true)
	r.states = sum
	r.pending = nil
	return normed
}
