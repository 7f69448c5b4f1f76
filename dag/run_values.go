package dag

import (
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// checkInputs fails the rows that do not fit the plan's inputs, and makes the rows, with their defaults, the result of
// the inputs node.
func (r *run) checkInputs(rows []Row) {
	copied := false
	for i, row := range rows {
		if len(row.Values) != len(r.plan.inputs) {
			r.failRow(i, fmt.Errorf("ensemble %q has %d inputs, and the row has %d", r.plan.name, len(r.plan.inputs), len(row.Values)))
			continue
		}
		for port, value := range row.Values {
			if !value.Absent() || r.plan.defaults[port].Absent() {
				r.checkInput(i, &r.plan.inputs[port], value)
				continue
			}
			if !copied { // the rows are the caller's
				rows = slices.Clone(rows)
				copied = true
			}
			rows[i].Values = slices.Clone(rows[i].Values)
			rows[i].Values[port] = r.plan.defaults[port]
		}
	}
	r.results[0].rows = rows
}

func (r *run) checkInput(row int, in *Port, value tensor.Tensor) {
	if value.Absent() {
		if !in.Optional {
			r.failRow(row, Errorf(Invalid, "input %q is missing or null: expected %s", in.Name, in.Type))
		}
	} else if !in.Type.Holds(value) {
		r.failRow(row, errWrongType(in, value))
	}
}

func errWrongType(in *Port, value tensor.Tensor) error {
	return Errorf(Invalid, "input %q: expected %s, but got %s", in.Name, in.Type, value)
}

// value returns the first tensor of a link that is there, for one row of a level.
func (r *run) value(l *link, level *node, row int) tensor.Tensor {
	for _, source := range l.from {
		values := r.results[source.node.id].rows[r.outerRow(row, level, source.node.outputLevel)].Values
		if source.port < len(values) && !values[source.port].Absent() {
			return values[source.port]
		}
	}
	return tensor.Tensor{}
}

// outerRow returns the row of an outer level that a row of an inner one belongs to.
func (r *run) outerRow(row int, inner, outer *node) int {
	for ; inner != outer; inner = inner.inputLevel {
		row = r.results[inner.id].parents[row]
	}
	return row
}

// sliceRow returns the row of the slice that a row of some level belongs to.
func (r *run) sliceRow(row int, level *node) int { return r.outerRow(row, level, r.plan.nodes[0]) }

// collectOutputs gives each row that has not failed its wanted outputs, once all steps have ended.
func (r *run) collectOutputs() {
	for port, wanted := range r.demand.outputs {
		if !wanted {
			continue
		}
		l := &r.plan.links[port]
		level := l.from[0].node.outputLevel
		if !level.isInputs() {
			r.collectPieces(port, level)
			continue
		}
		for i := range r.answers {
			if r.answers[i].Err == nil {
				r.answers[i].Values[port] = r.value(l, level, i)
			}
		}
	}
}

// collectPieces gives a hidden output as a JSON list, with an item for each piece of the row.
func (r *run) collectPieces(port int, level *node) {
	lists := make([][]byte, len(r.answers))
	for piece := range r.results[level.id].rows {
		list := &lists[r.sliceRow(piece, level)]
		if len(*list) > 0 {
			*list = append(*list, ',')
		}
		*list = tensorjson.Append(*list, r.value(&r.plan.links[port], level, piece))
	}
	for i, list := range lists {
		if r.answers[i].Err == nil {
			r.answers[i].Values[port] = tensor.Scalar("[" + string(list) + "]").As(tensor.JSON)
		}
	}
}
