package values_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv/steptest"
	"github.com/tutti-gateway/tutti/preprocess/values"
)

func row(text string) string {
	quoted, _ := json.Marshal(text)
	return `{"text": ` + string(quoted) + `}`
}

func TestJSONFields(t *testing.T) {
	steptest.Of(values.JSONKind, "text: string", `fields: {id: int64, who: {type: string, path: user.name, default: nobody},
      xs: {type: "fp32[-1]", path: "items[*].x", optional: true}, last: {type: json, path: "$.items[-1]", optional: true}}`,
		"id:int64 who:string xs:fp32[-1] last:json").Run(t,
		row(` {"\u0069d": 9007199254740993, "user": {"name": "Zo\u00eb"}, "items": [{"x": 1}, {"x": 2.5, "y": "],"}]} `),
		`{"id": 9007199254740993, "who": "Zoë", "xs": [1, 2.5], "last": {"x": 2.5, "y": "],"}}`,
		row("\ufeff"+`{"id": 1, "user": null, "items": []}`), `{"id": 1, "who": "nobody", "xs": [], "last": null}`,
		row(`{"id": 1, "user": "x", "items": {"x": 1}}`), `{"id": 1, "who": "nobody", "xs": null, "last": null}`,
		row(`{"id": 1, "items": [{"x": 1}, {}]}`), `field "xs": expected fp32[-1], but got null`,
		row(`{"id": "1"}`), `field "id": expected int64, but got a string`,
		row(`[]`), `field "id" is missing`,
		row(`{"id": 1, "id": 2}`), "the same key twice",
		row(`{"id": 1} x`), "not valid JSON",
		row(``), "not valid JSON",
		row(strings.Repeat("[", 20_000)), "not valid JSON")
	steptest.Of(values.JSONKind, "text: bytes", `fields: {a: {type: bool, path: '[1]["a.b"]'}, all: {type: "json[-1]", path: $}}`,
		"a:bool all:json[-1]").Run(t,
		`{"text": {"b64": "WzAseyJhLmIiOnRydWV9XQ=="}}`, `{"a": true, "all": [0, {"a.b": true}]}`, `{"text": {"b64": "Iv8i"}}`,
		"not valid JSON")
}

func TestJSONErrorsQuoteNothing(t *testing.T) {
	plan := dagtest.Open(t, steptest.Of(values.JSONKind, "text: string", "fields: {a: int64}", "a").Config(), values.JSONKind)
	for _, text := range []string{`secret`, `{"secret": x}`, `{"a": "secret"}`, `{"secret": 1, "secret": 2}`, `{"a": "\usecret"}`} {
		if _, err := dagtest.Ask(t, plan, row(text)); err == nil || strings.Contains(err.Error(), "secr") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestToJSON(t *testing.T) {
	const inputs = `a: {type: "string[-1]", optional: true}, b: {type: "fp32[-1]", optional: true}`
	object := steptest.Of(values.ToJSONKind, inputs, "inputs: {z: a, y: b}", "output:json")
	object.Run(t,
		`{"a": ["\"é"], "b": [0.1]}`, `{"output": {"z": ["\"é"], "y": [0.1]}}`,
		`{"a": []}`, `{"output": {"z": [], "y": null}}`, `{"a": null}`, `{"output": null}`)
	if reply, err := dagtest.Ask(t, dagtest.Open(t, object.Config(), object.Kind), `{"b": [1]}`); reply != `{"output":{"z":null,"y":[1]}}` {
		t.Errorf("the members are out of order: %s %v", reply, err)
	}
	steptest.Of(values.ToJSONKind, inputs, "inputs: {z: a, y: b}, records: true", "output:json").Run(t,
		`{"a": ["p","q"], "b": [1,2]}`, `{"output": [{"z": "p", "y": 1}, {"z": "q", "y": 2}]}`,
		`{"b": [1]}`, `{"output": [{"z": null, "y": 1}]}`, `{"a": [], "b": []}`, `{"output": []}`,
		`{"a": ["p"], "b": [1,2]}`, "lists of one length")
}

func TestConstant(t *testing.T) {
	for _, c := range [][3]string{
		{"value: hello", "string", `"hello"`},
		{"value: 3", "int64", "3"},
		{"value: [[1, 2.5]]", "fp32[1,2]", "[[1, 2.5]]"},
		{`value: [1, 2], type: "int32[-1]"`, "int32[2]", "[1, 2]"},
		{"value: {a: [1]}, type: json", "json", `{"a": [1]}`},
	} {
		steptest.Of(values.ConstantKind, "text: string", c[0], "output:"+c[1]).Run(t, row("a"), `{"output": `+c[2]+`}`)
	}
}

func TestWrongConfigs(t *testing.T) {
	const text = "text: string"
	steptest.Refused(t, values.JSONKind, text, "fields: {}", "name at least one")
	steptest.Refused(t, values.JSONKind, text, `fields: {a: int, b: {type: bool, path: "a..b"}, c: {type: bool, default: 2}}`,
		`a: unknown type "int"`, `b: path "a..b"`, "c: default: expected bool")
	steptest.Refused(t, values.ToJSONKind, text, "", "name the object's members")
	steptest.Refused(t, values.ToJSONKind, text, "inputs: {a: text}, records: true", "expected lists, but a is string")
	steptest.Refused(t, values.ConstantKind, text, "value: []", "the key type")
	steptest.Refused(t, values.ConstantKind, text, "value: null, type: bool", "got null")
	steptest.Refused(t, values.ConstantKind, text, "value: 300, type: uint8", "out of the range of uint8")
}
