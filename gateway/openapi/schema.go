package openapi

import (
	"maps"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

type object = map[string]any

func ref(name string) object { return object{"$ref": "#/components/schemas/" + name} }

func of(kind string) object { return object{"type": kind} }

func listOf(item object) object { return object{"type": "array", "items": item} }

func anyOf(schemas ...object) object { return object{"anyOf": schemas} }

func orNull(schema object) object { return anyOf(schema, of("null")) }

func oneOfNames(names ...string) object { return object{"type": "string", "enum": names} }

// with returns a schema with more keywords.
func with(schema, more object) object {
	schema = maps.Clone(schema)
	maps.Copy(schema, more)
	return schema
}

// open returns an object that may have other fields.
func open(properties object, required ...string) object {
	schema := object{"type": "object", "properties": properties}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

func closed(properties object, required ...string) object {
	return with(open(properties, required...), object{"additionalProperties": false})
}

// complete returns an object that has all its fields.
func complete(properties object) object {
	return open(properties, slices.Sorted(maps.Keys(properties))...)
}

func sharedSchemas() object {
	const base64 = `^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$`
	return object{
		"Bytes":     closed(object{"b64": object{"type": "string", "contentEncoding": "base64", "pattern": base64}}, "b64"),
		"NotFinite": oneOfNames("NaN", "Infinity", "-Infinity"),
		"Note":      complete(object{"row": of("integer"), "step": of("string"), "note": of("string"), "message": of("string")}),
		"Error":     complete(object{"error": of("string")}),
		"OpenAIError": complete(object{
			"error": complete(object{"message": of("string"), "type": of("string"), "code": of("string"), "param": of("null")}),
		}),
		"RerankError": complete(object{"error": of("string"), "error_type": of("string")}),
	}
}

var largestFloats = map[tensor.DType]float64{tensor.FP16: 65504, tensor.BF16: 0x1.fep127, tensor.FP32: 3.4028235e38, tensor.FP64: math.MaxFloat64}

// element returns the schema of one element, as package tensorjson has it.
func element(dtype tensor.DType) object {
	bits := 8 * dtype.Size()
	switch {
	case dtype == tensor.String:
		return of("string")
	case dtype == tensor.Bytes:
		return ref("Bytes")
	case dtype == tensor.Bool:
		return of("boolean")
	case bits == 0: // JSON, or a type that is not known yet
		return object{}
	case dtype.IsFloat():
		return anyOf(object{"type": "number", "minimum": -largestFloats[dtype], "maximum": largestFloats[dtype]}, ref("NotFinite"))
	case dtype <= tensor.Uint64:
		return object{"type": "integer", "minimum": 0, "maximum": uint64(math.MaxUint64) >> (64 - bits)}
	default:
		return object{"type": "integer", "minimum": int64(math.MinInt64) >> (64 - bits), "maximum": int64(math.MaxInt64) >> (64 - bits)}
	}
}

// value returns the schema of a tensor, given that of its elements.
func value(t tensor.Type, schema object) object {
	if t.AnyRank {
		return anyOf(schema, of("array"))
	}
	for _, size := range slices.Backward(t.Shape) {
		schema = listOf(schema)
		if size != tensor.Variable {
			schema["minItems"] = size
			schema["maxItems"] = size
		}
	}
	return schema
}

// fields returns a schema for each port that is not hidden, and the names of those that are not optional.
func fields(ports []dag.Port, schemaOf func(dag.Port) object) (properties object, required []string) {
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

func (w writer) rowsOf(row object) object {
	return with(listOf(row), object{"minItems": 1, "maxItems": w.limits.Rows})
}
