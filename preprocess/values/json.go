package values

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
	"github.com/tutti-gateway/tutti/preprocess/internal/declared"
	"github.com/tutti-gateway/tutti/tensor"
)

// JSONKind is the step kind json.
var JSONKind = dag.Kind{
	Name: "json",
	Doc: "Reads fields out of `text`, a string that holds JSON, and gives each as an output under its name. " +
		"A value of another type than the declared one fails the row.",
	New: func() dag.Config { return &fromJSON{} },
}

type fromJSON struct {
	Fields dag.Map[json.RawMessage] `key:"fields,required" doc:"Each field's name and type, as in {age: int64}; the type json keeps any value as it is. The long form is {type: string, path: user.name, default: anonymous}. A path is made of keys, [0], [-1], and [*] for every item, and is the field's name if left out. A field that is missing or null fails the row, unless it has a default or optional: true."`

	fields []field
}

type field struct {
	dag.Port
	path     path
	optional bool
	fallback tensor.Tensor
}

func (j *fromJSON) Check(context.Context, *dag.Site) (dag.Signature, error) {
	signature := dag.Signature{
		Inputs: []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.Bytes)}},
		Open:   dag.PerRow(j.run).Open,
	}
	if len(j.Fields) == 0 {
		return signature, dag.KeyErrorf("fields", "name at least one, as in {age: int64}")
	}
	var faults []error
	j.fields = make([]field, len(j.Fields))
	for i, entry := range j.Fields {
		if err := j.fields[i].parse(entry); err != nil {
			faults = append(faults, dag.KeyErrorf("fields", "%s: %w", entry.Key, err))
		}
		signature.Outputs = append(signature.Outputs, j.fields[i].Port)
	}
	return signature, errors.Join(faults...)
}

func (f *field) parse(entry dag.Entry[json.RawMessage]) error {
	given, err := declared.Parse(entry.Value, "path", "optional", "default")
	if err != nil {
		return err
	}
	f.Name = entry.Key
	f.path = path{entry.Key}
	f.optional = given.Optional
	if given.Path != "" {
		f.path, err = parsePath(given.Path)
		if err != nil {
			return err
		}
	}
	f.Type, err = declared.Type(given.Type)
	if err != nil {
		return err
	}
	f.fallback, err = given.Fallback(f.Type)
	return err
}

// parseJSON returns a text as a JSON value. Its error says where the text is invalid, and quotes none of it.
func parseJSON(text []byte) (value jsontext.Value, err error) {
	err = jsonv2.Unmarshal(text, &value)
	syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return value, err
	}
	what := "it is not valid JSON"
	if errors.Is(err, jsontext.ErrDuplicateName) {
		what = "an object has the same key twice"
	}
	line := 1 + bytes.Count(text[:min(int(syntaxErr.ByteOffset), len(text))], []byte("\n"))
	return nil, fmt.Errorf("%s (line %d, at byte %d of the whole)", what, line, syntaxErr.ByteOffset)
}

func (j *fromJSON) run(_ *dag.Request, in dag.Row, out *dag.Row) error {
	root, err := parseJSON(textfile.TrimBOM([]byte(tensor.Values[string](in.Values[0])[0])))
	if err != nil {
		return dag.Errorf(dag.Invalid, "text: %w", err)
	}
	for port, f := range j.fields {
		value, err := tensorjson.Parse(f.path.lookUp(root), f.Type)
		if err != nil {
			return dag.Errorf(dag.Invalid, "field %q: %w", f.Name, err)
		}
		if value.Absent() {
			value = f.fallback
			if !f.optional {
				return dag.Errorf(dag.Invalid, "field %q is missing or null: declare it optional, or give it a default", f.Name)
			}
		}
		out.Values[port] = value
	}
	return nil
}
