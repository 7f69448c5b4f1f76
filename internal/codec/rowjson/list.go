package rowjson

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

// decodeList reads a list of records, or a list of values of the plan's TextInput.
func decodeList(body []byte, plan *dag.Plan, maxRows int) (*Query, error) {
	var list jsontext.Value
	if err := json.Unmarshal(body, &list); err != nil {
		return nil, syntaxError(err)
	}
	var items []jsontext.Value
	for item := range tensorjson.Items(list) {
		if len(items) == maxRows {
			return nil, dag.Errorf(dag.TooLarge, "the list has more than the limit of %d rows", maxRows)
		}
		items = append(items, item)
	}
	if len(items) == 0 {
		return nil, invalidf("the list is empty, so there are no rows")
	}

	if items[0].Kind() != '{' {
		return decodeTexts(list, plan, maxRows)
	}
	q := &Query{plan: plan, Many: true, byRecord: true}
	for i, item := range items {
		row, err := decodeRow(item, plan)
		if err != nil {
			return nil, fmt.Errorf("row %d: %w", i, err)
		}
		q.Rows = append(q.Rows, row)
	}
	return q, nil
}

// decodeTexts reads a string, or a list of them, as the value of the plan's TextInput.
func decodeTexts(value jsontext.Value, plan *dag.Plan, maxRows int) (*Query, error) {
	port, err := TextInput(plan)
	if err != nil {
		return nil, invalidf("%q does not take a text alone: give each row as a record, such as {%q: ...}",
			plan.Name(), plan.Inputs()[0].Name)
	}
	fields := make([]jsontext.Value, len(plan.Inputs()))
	fields[port] = value
	q := &Query{plan: plan}
	return q, q.readRows(fields, maxRows)
}

// decodeRow reads one record of a list. Fields that are no inputs, such as id, are passed over.
func decodeRow(record jsontext.Value, plan *dag.Plan) (dag.Row, error) {
	q, err := decodeObject(record, plan, 1, func(_ string, misspelled bool) bool { return !misspelled })
	hasList := q != nil && q.Many
	switch {
	case hasList || dag.CodeOf(err) == dag.TooLarge:
		return dag.Row{}, invalidf("a record in a list is one row, so no input of it may be a list of rows")
	case err != nil:
		return dag.Row{}, err
	case q.Outputs != nil || q.Parameters != nil:
		return dag.Row{}, invalidf("_outputs and _parameters are for a whole request: " +
			"send them in one object, with a list for each input")
	}
	return q.Rows[0], nil
}
