// Package steptest shortens the tests of kinds whose every case is an ensemble of one step.
package steptest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
)

// Step is an ensemble of one step.
type Step struct {
	Kind dag.Kind
	// Inputs are the ensemble's and Keys the step's, both as the inside of a YAML mapping.
	Inputs, Keys string
	// Outputs has the step's outputs as NAME:TYPE, separated by spaces.
	Outputs string
}

// Of returns the step with these fields.
func Of(kind dag.Kind, inputs, keys, outputs string) Step {
	return Step{Kind: kind, Inputs: inputs, Keys: keys, Outputs: outputs}
}

// Config returns the tutti file.
func (s Step) Config() string {
	var outputs []string
	for output := range strings.FieldsSeq(s.Outputs) {
		name, _, _ := strings.Cut(output, ":")
		outputs = append(outputs, name+": s."+name)
	}
	return fmt.Sprintf("version: 1\nensembles:\n  e:\n    inputs: {%s}\n    steps: [{name: s, kind: %s, %s}]\n    outputs: {%s}",
		s.Inputs, s.Kind.Name, s.Keys, strings.Join(outputs, ", "))
}

// Run checks the outputs' types at load, and runs dagtest's suite. In pairs, each request is followed by its reply,
// which starts with {, or else by a part of its error.
func (s Step) Run(t *testing.T, pairs ...string) {
	t.Helper()
	t.Run(s.Keys, func(t *testing.T) {
		var types []string
		for _, port := range dagtest.Open(t, s.Config(), s.Kind).Outputs() {
			types = append(types, port.Name+":"+port.Type.String())
		}
		if got := strings.Join(types, " "); got != s.Outputs {
			t.Errorf("the outputs are %s, and should be %s", got, s.Outputs)
		}

		suite := dagtest.Case{Config: s.Config()}
		for i := 0; i < len(pairs); i += 2 {
			if strings.HasPrefix(pairs[i+1], "{") {
				suite.Rows = append(suite.Rows, dagtest.Example{In: pairs[i], Out: pairs[i+1]})
			} else {
				suite.Rows = append(suite.Rows, dagtest.Example{In: pairs[i], Err: pairs[i+1]})
			}
		}
		if len(suite.Rows) == 1 {
			suite.Rows = append(suite.Rows, suite.Rows[0])
		}
		dagtest.Run(t, suite, s.Kind)
	})
}

// Refused checks that a step with these inputs and keys does not load, and that the error has each of the parts.
func Refused(t *testing.T, kind dag.Kind, inputs, keys string, parts ...string) {
	t.Helper()
	_, err := dagtest.Load(t, Of(kind, inputs, keys, "output").Config(), kind)
	dagtest.ExpectError(t, err, parts...)
}
