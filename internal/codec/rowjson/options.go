package rowjson

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// optionNames are the fields of a request that are no inputs.
var optionNames = []string{"_outputs", "_parameters"}

// maxOptionSize bounds _parameters and _outputs, which take many times their size once decoded.
const maxOptionSize = 64 << 10

// readOption reads a field that is no input, and refuses it unless it is one of optionNames.
func (q *Query) readOption(name string, value jsontext.Value) error {
	switch {
	case !slices.Contains(optionNames, name):
		return invalidf("%s", suggest.Unknown("field", name, append(InputNames(q.plan), optionNames...)))
	case len(value) > maxOptionSize:
		return dag.Errorf(dag.TooLarge, "%s has %d bytes, and the limit is %d", name, len(value), maxOptionSize)
	case value.Kind() == 'n':
		return nil
	case name == "_parameters":
		return q.readParameters(value)
	default:
		return q.readOutputs(value)
	}
}

func (q *Query) readOutputs(value jsontext.Value) (err error) {
	var names []string
	if json.Unmarshal(value, &names) != nil || len(names) == 0 {
		return invalidf("_outputs: expected a list of one or more names")
	}
	q.Outputs, err = q.plan.Want(names)
	if err != nil {
		return err
	}
	for _, name := range names {
		q.chosenOutputs = append(q.chosenOutputs, portNamed(q.plan.Outputs(), name))
	}
	return nil
}

func (q *Query) readParameters(value jsontext.Value) error {
	if value.Kind() != '{' {
		return invalidf("_parameters: expected an object, but got %s", tensorjson.Describe(value))
	}
	given, err := tensorjson.ParseParameter(value)
	if err != nil {
		return invalidf("_parameters: %w", err)
	}
	q.Parameters, _ = given.(map[string]any)
	return nil
}
