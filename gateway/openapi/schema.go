package openapi

import (
	"maps"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// object is a JSON object: a schema, or any other part of the document.
type object = map[string]any

// ref refers to a named schema.
func ref(name string) object { return object{"$ref": "#/components/schemas/" + name} }

func ofType(name string) object { return object{"type": name} }

func listOf(item object) object { return object{"type": "array", "items": item} }

func anyOf(schemas ...object) object { return object{"anyOf": schemas} }

func orNull(schema object) object { return anyOf(schema, ofType("null")) }

func oneOfNames(names ...string) object { return object{"type": "string", "enum": names} }

// with returns a copy of an object with more fields.
func with(schema, more object) object {
	schema = maps.Clone(schema)
	maps.Copy(schema, more)
	return schema
}

// openObject returns the schema of an object that may have other fields too.
func openObject(properties object, required ...string) object {
	schema := object{"type": "object", "properties": properties}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

// closedObject returns the schema of an object that may have no other fields.
func closedObject(properties object, required ...string) object {
	return with(openObject(properties, required...), object{"additionalProperties": false})
}

// allRequired is openObject with every property required.
func allRequired(properties object) object {
	return openObject(properties, slices.Sorted(maps.Keys(properties))...)
}

// sharedSchemas returns the named schemas that every document has.
func sharedSchemas() object {
	const base64 = `^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$`
	return object{
		"Bytes":     closedObject(object{"b64": object{"type": "string", "contentEncoding": "base64", "pattern": base64}}, "b64"),
		"NotFinite": oneOfNames("NaN", "Infinity", "-Infinity"),
		"Note": allRequired(object{
			"row":     ofType("integer"),
			"step":    ofType("string"),
			"note":    ofType("string"),
			"message": ofType("string"),
		}),
		"Error": allRequired(object{"error": ofType("string")}),
		"OpenAIError": allRequired(object{
			"error": allRequired(object{
				"message": ofType("string"),
				"type":    ofType("string"),
				"code":    ofType("string"),
				"param":   ofType("null"),
			}),
		}),
		"RerankError": allRequired(object{"error": ofType("string"), "error_type": ofType("string")}),
	}
}

var largestFloats = map[tensor.DType]float64{
	tensor.FP16: 65504,
	tensor.BF16: 0x1.fep127,
	tensor.FP32: 3.4028235e38,
	tensor.FP64: math.MaxFloat64,
}

// elementSchema returns the schema of one element, as package tensorjson reads and writes it.
func elementSchema(dtype tensor.DType) object {
	bits := 8 * dtype.Size()
	switch {
	case dtype == tensor.String:
		return ofType("string")
	case dtype == tensor.Bytes:
		return ref("Bytes")
	case dtype == tensor.Bool:
		return ofType("boolean")
	case bits == 0: // JSON, or a type that is not known yet
		return object{}
	case dtype.IsFloat():
		largest := largestFloats[dtype]
		return anyOf(object{"type": "number", "minimum": -largest, "maximum": largest}, ref("NotFinite"))
	case dtype <= tensor.Uint64: // unsigned
		return object{"type": "integer", "minimum": 0, "maximum": uint64(math.MaxUint64) >> (64 - bits)}
	default:
		largest := int64(math.MaxInt64) >> (64 - bits)
		return object{"type": "integer", "minimum": -largest - 1, "maximum": largest}
	}
}

// tensorSchema returns the schema of a tensor, as package tensorjson reads and writes it.
func tensorSchema(t tensor.Type) object { return tensorOf(t, elementSchema(t.DType)) }

// tensorOf returns the schema of nested lists in the shape of a type, given the schema of their elements.
func tensorOf(t tensor.Type, element object) object {
	if t.AnyRank {
		return anyOf(element, ofType("array"))
	}
	schema := element
	for _, size := range slices.Backward(t.Shape) {
		schema = listOf(schema)
		if size != tensor.Variable {
			schema["minItems"] = size
			schema["maxItems"] = size
		}
	}
	return schema
}

// portProperties returns a schema for each port that is not hidden, and the names of those that are not optional.
func portProperties(ports []dag.Port, schemaOf func(dag.Port) object) (properties object, required []string) {
	properties = object{}
	for _, port := range ports {
		if port.Hidden {
			continue
		}
		properties[port.Name] = with(schemaOf(port), object{"description": "For each row: " + port.Type.String()})
		if !port.Optional {
			required = append(required, port.Name)
		}
	}
	return properties, required
}

// rowsOf returns the schema of a list with as many rows as a request may have.
func (b builder) rowsOf(row object) object {
	return with(listOf(row), object{"minItems": 1, "maxItems": b.maxRows})
}
