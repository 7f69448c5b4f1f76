package dag

import "slices"

// Loosen makes the numbers among a kind's outputs Loose. It does nothing for a kind that another wraps, since the
// wrapper relies on their types.
func (s *Site) Loosen(kind Config, outputs []Port) {
	if s.step == nil || s.step.Config != kind {
		return
	}
	for i := range outputs {
		outputs[i].Loose = outputs[i].Type.DType.Size() > 0
	}
}

// findLooseReaders notes the Loose outputs that need their declared types: those that a step reads, or that meet other
// values in an output of the plan.
func (b *builder) findLooseReaders() {
	for _, n := range b.order {
		for _, l := range n.allLinks() {
			requireDeclaredTypes(l)
		}
	}
	for i, l := range b.links {
		if len(l.from) == 1 && l.from[0].node.fallback == nil {
			b.outputs[i].Loose = l.from[0].output().Loose
		} else {
			requireDeclaredTypes(l)
		}
	}
}

func requireDeclaredTypes(l link) {
	for _, source := range l.from {
		if source.output().Loose && !slices.Contains(source.node.castOutputs, source.port) {
			source.node.castOutputs = append(source.node.castOutputs, source.port)
		}
	}
}
