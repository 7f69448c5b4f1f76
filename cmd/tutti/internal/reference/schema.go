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
	keys := schema{
		"version":        schema{"const": 1},
		"default":        described(scalar(), "The ensemble that answers POST /predict."),
		"ensembles":      mappingOf(ensembleSchema()),
		"repository":     repositorySchema(),
		dag.CacheSection: sectionOf(cache.New()),
	}
	for _, kind := range kinds {
		if kind.Section != nil {
			keys[kind.Name] = sectionOf(kind.Section())
		}
	}
	root := object(keys, "version")
	root["$schema"] = "http://json-schema.org/draft-07/schema#"
	root["title"] = "tutti config"
	root["definitions"] = schema{
		"variable": schema{"type": "string", "pattern": `\$\{`},
		"step":     stepSchema(kinds, schema{"name": scalar()}, "name"),
		"rebound":  stepSchema(kinds, schema{"outputs": wires(), "rows": boolean()}),
	}
	return json.MarshalIndent(root, "", "  ")
}

func ensembleSchema() schema {
	input := anyOf(scalar(), object(schema{"type": scalar(), "optional": boolean(), "default": true}, "type"))
	return object(schema{
		"inputs":  described(mappingOf(input), "The type of one row of each, such as string or fp32[-1,384]."),
		"steps":   schema{"type": "array", "items": ref("step")},
		"outputs": wires(),
		"cache":   described(boolean(), "Keep the ensemble's answers."),
		"expose":  described(boolean(), "Let a request ask for any STEP.OUTPUT."),
	})
}

func repositorySchema() schema {
	longForm := schema{
		"type":     "object",
		"required": []string{"path"},
		"properties": schema{
			"path":   scalar(),
			"models": mappingOf(ref("rebound")),
			"others": schema{"type": "object"},
		},
	}
	return described(anyOf(scalar(), longForm), "A Triton model repository, and the models of it to rebind.")
}

// commonStepKeys returns the keys that a step of any kind may have.
func commonStepKeys() schema {
	duration := valueOf(document.Field{}, reflect.TypeFor[time.Duration]())
	fallback := object(schema{"fallback": schema{"type": "object"}}, "fallback")
	onError := anyOf(schema{"enum": []string{"fail", "skip"}}, fallback)
	return schema{
		"inputs":   wires(),
		"when":     described(scalar(), "A condition on earlier tensors. The step skips the rows for which it is false."),
		"timeout":  described(duration, "The longest that a call of the step may take."),
		"cache":    described(boolean(), "Keep the step's answers."),
		"pure":     described(boolean(), "Whether the same input always gets the same answer."),
		"on_error": described(onError, "What a row gets when the step fails on it."),
	}
}

// stepSchema returns the schema of a step with the common keys, the extra ones, and the keys of its kind.
// If none of the extra keys is required, neither are the kind's, since a repository's model supplies some of those.
func stepSchema(kinds []dag.Kind, extra schema, required ...string) schema {
	shared := commonStepKeys()
	maps.Copy(shared, extra)

	var names []string
	var cases []schema
	for _, kind := range kinds {
		own := fieldsOf(document.Fields(kind.New()))
		ownKeys, _ := own["properties"].(schema)
		for key := range shared {
			ownKeys[key] = true // allowed here, and described once for all kinds
		}
		ownKeys["kind"] = described(schema{}, summary(kind))
		if required == nil {
			delete(own, "required")
		}
		isKind := schema{"required": []string{"kind"}, "properties": schema{"kind": schema{"const": kind.Name}}}
		names = append(names, kind.Name)
		cases = append(cases, schema{"if": isKind, "then": own})
	}
	shared["kind"] = schema{"enum": names}
	return schema{"type": "object", "required": append(required, "kind"), "properties": shared, "allOf": cases}
}

// sectionOf returns the schema of a kind's top-level section.
func sectionOf(section any) schema {
	if wrapper, ok := section.(interface{ Unwrap() any }); ok {
		section = wrapper.Unwrap()
	}
	if reflect.TypeOf(section).Elem().Kind() == reflect.Struct {
		return fieldsOf(document.Fields(section)) // with its defaults
	}
	return valueOf(document.Field{}, reflect.TypeOf(section))
}

// fieldsOf returns the schema of a config struct, whose fields' values are the defaults.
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
			if duration, ok := value["default"].(time.Duration); ok {
				value["default"] = duration.String()
			}
		}
	}
	return object(keys, required...)
}

// valueOf returns the schema of a value of type t, within the bounds and choices of field.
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
		return scalar()
	}
	for keyword, bound := range map[string]string{"minimum": field.Min, "maximum": field.Max} {
		if bound != "" {
			value[keyword] = json.Number(bound)
		}
	}
	return anyOf(value, ref("variable"))
}

// scalar returns the schema of a value that is read as text.
func scalar() schema { return schema{"type": []string{"string", "number", "boolean"}} }

func boolean() schema { return valueOf(document.Field{}, reflect.TypeFor[bool]()) }

// wires returns the schema of a mapping from names to the tensors that they take.
func wires() schema {
	const doc = "Each name takes INPUT or STEP.OUTPUT, or per row the first of a list that is there."
	return described(mappingOf(oneOrMany(scalar())), doc)
}

// object returns the schema of a mapping that has no keys but these.
func object(keys schema, required ...string) schema {
	s := schema{"type": "object", "properties": keys, "additionalProperties": false}
	if required != nil {
		s["required"] = required
	}
	return s
}

// described returns a copy of a schema, with a description.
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
