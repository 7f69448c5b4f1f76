package text

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/preprocess/internal/declared"
	"github.com/tutti-gateway/tutti/tensor"
)

// TemplateKind is the step kind template.
var TemplateKind = dag.Kind{
	Name: "template",
	Doc: "Fills in a text, such as a prompt. Each `{{name}}` or `{{step.output}}` in it is an input, and it gives " +
		"`text`, of at most 16 MiB. Numbers are written as in JSON. What is filled in is never expanded in its turn, " +
		"and never becomes a tokenizer's [control token](tokenizers.md#control-tokens-in-users-text).",
	New: func() dag.Config { return &template{} },
}

type template struct {
	Template string          `key:"template,required" doc:"The text with its placeholders. For a plain {{, write \\{{."`
	Join     *string         `key:"join" doc:"What goes between the items of a list. Without it, lists are refused."`
	Defaults dag.Map[string] `key:"defaults" doc:"By placeholder, the text for a row that has no value. Without one, such a row is skipped."`

	parts []part
}

// part is some fixed text, and then an input unless port is negative.
type part struct {
	fixed    string
	port     int
	fallback string // for a row that lacks the input
}

var (
	opening     = regexp.MustCompile(`\\\{\{|\{*\{\{`)
	placeholder = regexp.MustCompile(`^\s*([\pL\pN_][\pL\pM\pN_./:-]*)\s*\}\}`)
)

func (t *template) Check(context.Context, *dag.Site) (dag.Signature, error) {
	names, err := t.parse()
	if err != nil {
		return dag.Signature{}, err
	}
	inputs := make([]dag.Port, len(names))
	for port, name := range names {
		inputs[port] = dag.Port{Name: name, Type: tensor.AnyShape(tensor.Any)}
	}
	var faults []error
	for _, entry := range t.Defaults {
		port := slices.Index(names, entry.Key)
		if port < 0 {
			faults = append(faults, dag.KeyErrorf("defaults", "%s", suggest.Unknown("placeholder", entry.Key, names)))
			continue
		}
		inputs[port].Optional = true
		for i := range t.parts {
			if t.parts[i].port == port {
				t.parts[i].fallback = entry.Value
			}
		}
	}
	outputs := []dag.Port{{Name: "text", Type: stringType}}
	return dag.Signature{
		Inputs:  inputs,
		Outputs: outputs,
		Hooks:   dag.Hooks{MakesMarks: true},
		Open:    dag.PerRow(t.run).Open,
		Bind:    func(inputs []dag.Port) ([]dag.Port, error) { return outputs, t.bind(inputs) },
	}, errors.Join(faults...)
}

// parse fills t.parts, and returns the placeholders' names.
func (t *template) parse() (names []string, err error) {
	t.parts = nil
	rest := t.Template
	for at := opening.FindStringIndex(rest); at != nil; at = opening.FindStringIndex(rest) {
		if rest[at[0]] == '\\' {
			t.parts = append(t.parts, part{fixed: rest[:at[0]] + "{{", port: -1})
			rest = rest[at[1]:]
			continue
		}
		found := placeholder.FindStringSubmatch(rest[at[1]:])
		if found == nil {
			return nil, dag.KeyErrorf("template",
				`%.24q is not a placeholder: write {{name}} or {{step.output}}, or \{{ for a plain {{`, rest[at[0]:])
		}
		if !slices.Contains(names, found[1]) {
			names = append(names, found[1])
		}
		t.parts = append(t.parts, part{fixed: rest[:at[1]-len("{{")], port: slices.Index(names, found[1])})
		rest = rest[at[1]+len(found[0]):]
	}
	t.parts = append(t.parts, part{fixed: rest, port: -1})
	return names, nil
}

func (t *template) bind(inputs []dag.Port) error {
	faults := []error{declared.Wired("template", inputs)}
	for _, in := range inputs {
		if !in.Type.Known() { // reported by declared.Wired
			continue
		}
		switch {
		case in.Type.DType == tensor.Bytes:
			faults = append(faults, dag.KeyErrorf("template", "{{%s}} is %s: cast it to string first", in.Name, in.Type))
		case in.Type.AnyRank || in.Type.Rank() > 1:
			faults = append(faults,
				dag.KeyErrorf("template", "{{%s}} is %s: expected one value or a list, so reshape it first", in.Name, in.Type))
		case in.Type.Rank() == 1 && in.Type.Shape[0] != 1 && t.Join == nil:
			faults = append(faults,
				dag.KeyErrorf("template", `{{%s}} is %s: say what goes between its items, as in join: ", "`, in.Name, in.Type))
		}
	}
	return errors.Join(faults...)
}

func (t *template) run(req *dag.Request, in dag.Row, out *dag.Row) error {
	var (
		text  []byte
		marks *markBuilder
	)
	if req.Scope.MarksWanted {
		marks = &markBuilder{}
	}
	writeOwn := func(own string) {
		marks.addOwn(len(text), len(own))
		text = append(text, own...)
	}
	for _, p := range t.parts {
		writeOwn(p.fixed)
		if p.port < 0 {
			continue
		}
		value := in.Values[p.port]
		if value.Absent() {
			writeOwn(p.fallback)
		}
		for i := 0; i < value.Len() && len(text) <= maxText; i++ {
			if i > 0 {
				writeOwn(*t.Join)
			}
			at := len(text)
			text = appendItem(text, value, i)
			marks.addCopy(at, value.Marks(i), 0, len(text)-at) // what an earlier template wrote stays its own
			marks.addLost(value.Marks(i))
		}
	}
	if len(text) > maxText {
		return errTooLong
	}
	out.Values[0] = marks.scalar(string(text))
	return nil
}

func appendItem(text []byte, value tensor.Tensor, i int) []byte {
	if value.DType().IsText() {
		return append(text, tensor.Values[string](value)[i]...)
	}
	if value.Rank() == 1 {
		value = value.Index(i)
	}
	return append(text, strings.Trim(string(tensorjson.Append(nil, value)), `"`)...) // NaN comes in quotes
}
