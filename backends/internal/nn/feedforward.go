package nn

// FeedForward is Down(Activation(Up(x))).
type FeedForward struct {
	Up         Linear
	Activation Activation
	Down       Linear
}

// Forward returns what the layer adds to the states.
func (f FeedForward) Forward(x Value) Update {
	return projectDown(f.Up.activated(x, f.Activation), f.Down)
}

// GatedFeedForward is Down(Activation(Gate(x)) * Up(x)).
type GatedFeedForward struct {
	Gate, Up   Linear
	Activation Activation
	Down       Linear
}

// Forward returns what the layer adds to the states.
func (f GatedFeedForward) Forward(x Value) Update {
	if fused, ok := kernelActivations[f.Activation]; ok && f.Gate.graph.form == kernelForm {
		return projectDown(f.Gate.gatedOnKernels(x, fused, f.Up), f.Down)
	}
	gates := f.Gate.activated(x, f.Activation)
	return projectDown(f.Up.graph.Op("Mul", gates, f.Up.Forward(x)), f.Down)
}

// projectDown multiplies in the type of the states. Where those are kept in fp32 because they outgrow fp16, this is
// the layer in which the huge values arise, and transformers keeps it in fp32 too.
func projectDown(inner Value, down Linear) Update {
	return Update{input: inner, last: down.inStateType()}
}

// activated applies the layer and then an activation.
func (l Linear) activated(x Value, a Activation) Value {
	if fused, ok := kernelActivations[a]; ok && l.graph.form == kernelForm {
		return l.onKernels(x, fused, "")
	}
	if l.graph.form.fuses() && a == GELU && l.bias != "" {
		return l.graph.Op("com.microsoft.BiasGelu", l.withoutBias().Forward(x), l.bias)
	}
	return l.graph.activate(a, l.Forward(x))
}
