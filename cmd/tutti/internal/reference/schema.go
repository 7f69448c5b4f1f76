package reference

import (
	"encoding/json"
	"maps"
	"reflect"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/cache"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

type schema = map[string]any

// Schema returns the JSON Schema of a config, for editors. It is draft 7, which most of them read. It describes the
// plain spelling of each value, or a ${VAR} in its place; tutti check has the last word.
func Schema(kinds []dag.Kind) ([]byte, error) {
	text := schema{"type": []string{"string", "number", "boolean"}}
	wires := described(mappingOf(oneOrMany(text)), "Each name takes INPUT or STEP.OUTPUT, or per row the first of a list that is there.")
	flag := valueOf(document.Field{}, reflect.TypeFor[bool]())
	common := schema{
		"inputs":  wires,
		"when":    described(text, "A condition on earlier tensors. The step skips the rows for which it is false."),
		"timeout": described(valueOf(document.Field{}, reflect.TypeFor[time.Duration]()), "The longest that a call of the step may take."),
		"cache":   described(flag, "Keep the step's answers."),
		"pure":    described(flag, "Whether the same input always gets the same answer."),
		"on_error": described(anyOf(schema{"enum": []string{"fail", "skip"}}, object(schema{"fallback": schema{"type": "object"}}, "fallback")),
			"What a row gets when the step fails on it."),
	}
	definitions := schema{
		"variable": schema{"type": "string", "pattern": `\$\{`},
		"step":     byKind(kinds, common, schema{"name": text}, "name"),
		"rebound":  byKind(kinds, common, schema{"outputs": wires, "rows": flag}),
	}
	input := anyOf(text, object(schema{"type": text, "optional": flag, "default": true}, "type"))
	top := schema{
		"version": schema{"const": 1},
		"default": described(text, "The ensemble that answers POST /predict."),
		"ensembles": mappingOf(object(schema{
			"inputs":  described(mappingOf(input), "The type of one row of each, such as string or fp32[-1,384]."),
			"steps":   schema{"type": "array", "items": ref("step")},
			"outputs": wires,
			"cache":   described(flag, "Keep the ensemble's answers."),
			"expose":  described(flag, "Let a request ask for any STEP.OUTPUT."),
		})),
		"repository": described(anyOf(text, schema{"type": "object", "required": []string{"path"}, "properties": schema{
			"path": text, "models": mappingOf(ref("rebound")), "others": schema{"type": "object"},
		}}), "A Triton model repository, and the models of it to rebind."),
		dag.CacheSection: sectionOf(cache.New()),
	}
	for _, kind := range kinds {
		if kind.Section != nil {
			top[kind.Name] = sectionOf(kind.Section())
		}
	}
	root := object(top, "version")
	root["$schema"] = "http://json-schema.org/draft-07/schema#"
	root["title"] = "tutti config"
	root["definitions"] = definitions
	return json.MarshalIndent(root, "", "  ")
}

// byKind returns a step whose keys are those of its kind, and some more. The required ones are a step's own, or none.
func byKind(kinds []dag.Kind, common, more schema, required ...string) schema {
	var names []string
	var cases []schema
	for _, kind := range kinds {
		own := fieldsOf(document.Fields(kind.New()))
		keys, _ := own["properties"].(schema)
		for key := range common {
			keys[key] = true
		}
		for key := range more {
			keys[key] = true
		}
		keys["kind"] = described(schema{}, summary(kind))
		if required == nil {
			delete(own, "required") // a repository's model supplies some
		}
		names = append(names, kind.Name)
		cases = append(cases, schema{"if": schema{"required": []string{"kind"}, "properties": schema{"kind": schema{"const": kind.Name}}}, "then": own})
	}
	keys := schema{"kind": schema{"enum": names}}
	maps.Copy(keys, common)
	maps.Copy(keys, more)
	return schema{"type": "object", "required": append(required, "kind"), "properties": keys, "allOf": cases}
}

func sectionOf(section any) schema {
	if wrapper, ok := section.(interface{ Unwrap() any }); ok {
		section = wrapper.Unwrap()
	}
	if reflect.TypeOf(section).Elem().Kind() == reflect.Struct {
		return fieldsOf(document.Fields(section)) // with its defaults
	}
	return valueOf(document.Field{}, reflect.TypeOf(section))
}

func fieldsOf(fields []document.Field) schema {
	keys := schema{}
	var required []string
	for _, field := range fields {
		value := described(valueOf(field, field.Value.Type()), field.Doc)
		keys[field.Key] = value
		if field.Required {
			required = append(required, field.Key)
		} else if !field.Value.IsZero() {
			value["default"] = field.Value.Interface()
			if d, ok := value["default"].(time.Duration); ok {
				value["default"] = d.String()
			}
		}
	}
	return object(keys, required...)
}

func valueOf(field document.Field, t reflect.Type) schema {
	value := schema{}
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[json.RawMessage](), t == reflect.TypeFor[*document.Node]():
		return value
	case t.Kind() == reflect.Pointer:
		return valueOf(field, t.Elem())
	case t.Kind() == reflect.Struct:
		return fieldsOf(document.Fields(reflect.New(t).Interface()))
	case document.IsMap(t):
		return mappingOf(valueOf(field, t.Elem().Field(1).Type))
	case t.Kind() == reflect.Slice:
		return oneOrMany(valueOf(field, t.Elem()))
	case t == reflect.TypeFor[time.Duration]():
		value["type"] = "string"
		value["pattern"] = `^([0-9.]+(ns|us|µs|ms|s|m|h))+$`
	case field.Enum != nil:
		value["enum"] = field.Enum
	case zero.CanInt(), zero.CanUint():
		value["type"] = "integer"
	case zero.CanFloat():
		value["type"] = "number"
	case t.Kind() == reflect.Bool:
		value["type"] = "boolean"
	default:
		return schema{"type": []string{"string", "number", "boolean"}}
	}
	for keyword, bound := range map[string]string{"minimum": field.Min, "maximum": field.Max} {
		if bound != "" {
			value[keyword] = json.Number(bound)
		}
	}
	return anyOf(value, ref("variable"))
}

func object(keys schema, required ...string) schema {
	s := schema{"type": "object", "properties": keys, "additionalProperties": false}
	if required != nil {
		s["required"] = required
	}
	return s
}

func described(s schema, doc string) schema {
	s = maps.Clone(s)
	if doc != "" {
		s["description"] = doc
	}
	return s
}

func mappingOf(value schema) schema { return schema{"type": "object", "additionalProperties": value} }

func oneOrMany(item schema) schema { return anyOf(schema{"type": "array", "items": item}, item) }

func anyOf(choices ...schema) schema { return schema{"anyOf": choices} }

func ref(name string) schema { return schema{"$ref": "#/definitions/" + name} }
