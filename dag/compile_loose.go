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
		for _, l := range slices.Concat(n.links, n.tests) {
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
	for _, s := range l.from {
		if s.output().Loose && !slices.Contains(s.node.strict, s.port) {
			s.node.strict = append(s.node.strict, s.port)
		}
	}
}
