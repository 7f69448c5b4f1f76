package dag

import (
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/internal/step/exact"
)

// Loosen makes the numbers among a kind's outputs Loose. It does nothing for a kind that another wraps, since that one
// relies on their types.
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
	read := func(l link) {
		for _, s := range l.from {
			if s.output().Loose && !slices.Contains(s.node.strict, s.port) {
				s.node.strict = append(s.node.strict, s.port)
			}
		}
	}
	for _, n := range b.order {
		for _, l := range slices.Concat(n.links, n.tests) {
			read(l)
		}
	}
	for i, l := range b.links {
		if len(l.from) == 1 && l.from[0].node.fallback == nil {
			b.outputs[i].Loose = l.from[0].output().Loose
		} else {
			read(l)
		}
	}
}

// tighten gives those outputs their declared types, and fails the rows whose values that would change.
func (n *node) tighten(req *Request, rows []Row) error {
	for _, port := range n.strict {
		out := n.Outputs[port]
		for i := range rows {
			row := &rows[i]
			if row.Err != nil || row.Values[port].Absent() || row.Values[port].DType() == out.Type.DType {
				continue
			}
			value, err := exact.Cast(row.Values[port], out.Type.DType)
			if err != nil {
				*row = Row{Err: fmt.Errorf("output %q, which is read further on: %w", out.Name, err)}
				if !req.Partial {
					return &RowError{Row: i, Err: row.Err}
				}
				continue
			}
			row.Values = slices.Clone(row.Values) // the cache may hold them
			row.Values[port] = value
		}
	}
	return nil
}
