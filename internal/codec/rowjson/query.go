// Package rowjson is the JSON form of requests and replies that /predict and tutti run share.
//
// A request becomes a Query, which then writes the reply in the matching form (reply.go). Start at Decode. A request is
// an object with a field for each input (decode.go), a list of records or texts (list.go), a form (form.go), or a plain
// text (text.go).
package rowjson

import (
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

// Query is a decoded request, which remembers the form that its reply must have.
type Query struct {
	dag.Request
	// Many says that the rows came as a list, so the reply has lists too.
	Many bool
	// Reply, if not nil, takes the place of AppendReply, for a plan whose JSON has a form of its own.
	Reply func(dst []byte, rows []dag.Row) []byte

	plan *dag.Plan
	// byRecord says that the rows came as a list of records, so the reply is one too.
	byRecord bool
	// chosenOutputs are the ports that _outputs named, in its order. Nil stands for all that are not hidden.
	chosenOutputs []int
	// spiller is nil unless the reply is written as it is made.
	spiller *tensorjson.Spiller
}

// RowQuery returns the query that asks for the usual outputs of one row.
func RowQuery(plan *dag.Plan, row dag.Row) *Query {
	return &Query{plan: plan, Request: dag.Request{Rows: []dag.Row{row}}}
}

// InputNames returns the names of a plan's inputs, in order.
func InputNames(plan *dag.Plan) []string {
	names := make([]string, len(plan.Inputs()))
	for i, in := range plan.Inputs() {
		names[i] = in.Name
	}
	return names
}

// RequiredInputs returns the indexes of the inputs that are not optional. A plan's only input always counts.
func RequiredInputs(plan *dag.Plan) (ports []int) {
	for i := range plan.Inputs() {
		if isRequired(plan, i) {
			ports = append(ports, i)
		}
	}
	return ports
}

func isRequired(plan *dag.Plan, port int) bool {
	return !plan.Inputs()[port].Optional || len(plan.Inputs()) == 1
}

// portNamed returns the index of a port, or -1.
func portNamed(ports []dag.Port, name string) int {
	return slices.IndexFunc(ports, func(port dag.Port) bool { return port.Name == name })
}

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }
