package nn

// longKernel is the attention of rotary models, causal ones and others that take long texts, outside kernelForm.
// It holds no matrix of scores for a whole row: for 8,192 tokens, that would take 3 GB.
func (a attentionBuilder) longKernel() kernel {
	// Only windowMixer skips the keys beyond its reach by itself.
	usesTiles := a.Reach != 0 && !a.Causal && a.form != packedForm
	switch {
	case usesTiles:
		return a.partedKernel(a.windowMixer())
	case a.Reach != 0:
		return a.segmentedKernel()
	}
	return a.partedKernel(a.rowMixer())
}

// rowMixer returns a mixer that visits every key of a row.
func (a attentionBuilder) rowMixer() mixer {
	switch a.form {
	case packedForm:
		return a.packedMixer(a.packedBias())
	case fusedForm: // where the operators of streamingMixer would need cuDNN, or fp16
		return a.packedMixer(a.packedMaskBias())
	}
	return a.streamingMixer()
}

// partedKernel makes queries, keys and values with a product each, since each is prepared in its own way.
func (a attentionBuilder) partedKernel(mix mixer) kernel {
	rotate := a.rotation()
	return kernel{attend: func(layer int, x Value, projection Linear) Value {
		queries := projection.part(0, 3).Forward(x)
		keys := projection.part(1, 3).Forward(x)
		values := projection.part(2, 3).Forward(x)

		keyHeads := a.Heads / a.groupSize()
		if a.HeadNorms != nil {
			queryNorm, keyNorm := a.HeadNorms(layer)
			queries = a.normalizeHeads(queryNorm, queries, a.Heads)
			keys = a.normalizeHeads(keyNorm, keys, keyHeads)
		}
		return mix(rotate(queries, a.Heads), a.repeatHeads(rotate(keys, keyHeads)), a.repeatHeads(values))
	}}
}

func (a attentionBuilder) normalizeHeads(norm RMSNorm, x Value, heads int) Value {
	return a.Reshape(norm.Forward(a.Reshape(x, -1, a.HeadSize)), -1, heads*a.HeadSize)
}

// repeatHeads takes keys or values to a head for each head of the queries.
func (a attentionBuilder) repeatHeads(x Value) Value {
	if a.groupSize() == 1 {
		return x
	}
	shared := make([]int, a.Heads)
	for head := range shared {
		shared[head] = head / a.groupSize()
	}
	return a.Reshape(a.gather(1, a.Reshape(x, -1, a.KeyHeads, a.HeadSize), a.Ints(shared...)), -1, a.width())
}

// segmentedKernel attends within a.Reach, on the segments that segments.go cuts.
func (a attentionBuilder) segmentedKernel() kernel {
	s := &segments{before: a.Reach, after: a.Reach}
	if a.Causal {
		s.after = 0
	}
	a.useReach(a.Reach)
	tokens := a.index(s.tokens())
	results := a.index(s.results())

	a.segments = s
	within := a.partedKernel(a.rowMixer())
	return kernel{attend: func(layer int, x Value, projection Linear) Value {
		return a.Op("Gather", within.attend(layer, a.Op("Gather", x, tokens), projection), results)
	}}
}

// index returns an index of the rows within which the builder attends.
func (a attentionBuilder) index(i index) Value {
	if a.segments != nil {
		i = a.segments.describe(i)
	}
	return a.graph.index(i)
}

// useReach panics at a second size of window, whose indices would have the names of the first's.
func (g *graph) useReach(reach int) {
	if g.windowReach != 0 && g.windowReach != reach {
		panic("nn: attention windows of several sizes are not implemented")
	}
	g.windowReach = reach
}
