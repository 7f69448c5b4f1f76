package nn

// A TextCrossAttention is the attention of a decoder that reads a Text in one pass, to an encoder's states of that Text.
// So both have the same tokens, packed in the same way.
type TextCrossAttention struct {
	builder attentionBuilder
	mix     mixer
}

// TextCrossAttention returns that attention. Of config, it reads only the sizes.
func (m Module) TextCrossAttention(config AttentionConfig) TextCrossAttention {
	a := attentionBuilder{graph: m.graph, AttentionConfig: config}
	return TextCrossAttention{a, a.crossMixer()}
}

// Forward returns what one layer's attention adds to the decoder's states x. projection has three modules: the first
// makes queries of x, and the others make keys and values of encoded.
func (c TextCrossAttention) Forward(layer int, x, encoded Value, projection, output Linear) Update {
	attend := func(_ int, x Value, projection Linear) Value {
		return c.mix(projection.part(0, 3).Forward(x), projection.part(1, 3).Forward(encoded), projection.part(2, 3).Forward(encoded))
	}
	return Attention{c.builder, kernel{attend: attend}}.Forward(layer, x, projection, output)
}

func (a attentionBuilder) crossMixer() mixer {
	switch a.form {
	case kernelForm:
		settings := a.ownSettings()
		return func(queries, keys, values Value) Value { return a.kernels.Attention(settings, queries, keys, values) }
	case packedForm:
		return a.packedMixer("")
	}
	a.needsVendorOperators = true
	if a.text.MaxTokens > maxTiledTokens {
		return a.rowMixer()
	}
	rows := a.index(rectangle)
	mix := a.tiledMixer(rows, rows, a.index(rectangleResults(a.Heads)), a.rectangleBias())
	return func(queries, keys, values Value) Value { return mix(a.concat(1, queries, keys, values)) }
}
