package dag

import "slices"

// findMarkReaders notes the steps whose text may reach a step that reads marks. No other step has to keep marks.
func (b *builder) findMarkReaders() {
	for _, n := range slices.Backward(b.order) {
		b.hooks.MakesMarks = b.hooks.MakesMarks || n.Hooks.MakesMarks
		if !n.Hooks.ReadsMarks && !n.marksWanted {
			continue
		}
		for _, l := range n.links {
			for _, source := range l.from {
				if t := source.output().Type; t.DType.IsText() || !t.Known() {
					source.node.marksWanted = true
				}
			}
		}
	}
	b.hooks.ReadsMarks = b.nodes[0].marksWanted
}
