package kernels

// A Rotary turns each channel in the first half of a head, with its partner in the second half, by an angle that depends
// on the token's place in its text.
type Rotary struct {
	// Cosines and Sines have a row for each place, with a number for each pair of channels.
	Cosines, Sines []float32
	// QueryScale and KeyScale, if not nil, are the scales of RMS norms that each head goes through before it is turned.
	QueryScale, KeyScale []float32
	Epsilon              float32
}

// turn sets the rows of out to one head of some tokens, the first of which has the given place. scale may be nil.
func (t *attentionTask) turn(out, x []float32, firstPlace, tokens int, scale []float32) {
	size := t.HeadSize
	pairs := size / 2
	rotateHead := t.set.rotate
	normalizeHead := t.set.normalize
	if pairs%8 != 0 {
		rotateHead = rotate
		normalizeHead = normalize
	}
	noShift := t.mixed[:size] // which is free between two tiles
	clear(noShift)

	for i := range tokens {
		head := x[i*t.Stride:][:size]
		turned := out[i*size:][:size]
		if scale != nil {
			normalizeHead(turned, head, scale[:size], noShift, size, 0, 1/float32(size), t.Rotary.Epsilon)
			head = turned
		}
		at := (firstPlace + i) * pairs
		rotateHead(turned, head, t.Rotary.Cosines[at:][:pairs], t.Rotary.Sines[at:][:pairs], pairs)
	}
}

// turnHead replaces t.head with a copy whose keys are turned. Its rows lie close together, so a long text's stay in the
// core's cache.
func (t *attentionTask) turnHead() {
	size := t.HeadSize
	tokens := t.Bounds[t.head.text+1] - t.Bounds[t.head.text]
	memory := t.headMemory.floats(2 * tokens * size)
	keys := memory[:tokens*size]
	values := memory[tokens*size:]

	t.turn(keys, t.head.keys, 0, tokens, t.Rotary.KeyScale)
	for i := range tokens {
		copy(values[i*size:], t.head.values[i*t.Stride:][:size])
	}
	t.head.keys = keys
	t.head.values = values
	t.head.stride = size
}
