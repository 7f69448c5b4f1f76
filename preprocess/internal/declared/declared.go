// Package declared reads the values that a step's config declares by name, each as TYPE or {type: TYPE, ...}.
package declared

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// Field is one declaration.
type Field struct {
	Type string `json:"type"`
	Path string `json:"path"`
	// Optional is also set by a default.
	Optional bool           `json:"optional"`
	Default  jsontext.Value `json:"default"`
}

// Parse reads a declaration, which may have the given keys beside type.
func Parse(raw []byte, keys ...string) (Field, error) {
	var field Field
	if jsontext.Value(raw).Kind() == '"' {
		err := json.Unmarshal(raw, &field.Type)
		return field, err
	}
	var members map[string]jsontext.Value
	if json.Unmarshal(raw, &members) != nil || members == nil {
		return field, fmt.Errorf("expected a type or a mapping with the key type, but got %s", tensorjson.Describe(raw))
	}
	keys = append([]string{"type"}, keys...)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if !slices.Contains(keys, key) {
			return field, errors.New(suggest.Unknown("key", key, keys))
		}
	}
	if fault, ok := errors.AsType[*json.SemanticError](json.Unmarshal(raw, &field)); ok {
		key := fault.JSONPointer.LastToken()
		return field, fmt.Errorf("%s: expected a %s, but got %s", key, fault.GoType, tensorjson.Describe(members[key]))
	}
	if field.Type == "" {
		return field, errors.New(`key "type" is missing`)
	}
	field.Optional = field.Optional || field.Default != nil
	return field, nil
}

// Fallback returns the default as a tensor, which is absent if there is none.
func (f Field) Fallback(want tensor.Type) (tensor.Tensor, error) {
	if f.Default == nil {
		return tensor.Tensor{}, nil
	}
	value, err := tensorjson.ParseLiteral(f.Default, want)
	if err != nil {
		return value, fmt.Errorf("default: %w", err)
	}
	return value, nil
}

// Type parses a type as tensor.ParseType does, and also accepts the element type json.
func Type(text string) (tensor.Type, error) {
	if text == "json" || strings.HasPrefix(text, "json[") {
		parsed, err := tensor.ParseType("string" + strings.TrimPrefix(text, "json"))
		parsed.DType = tensor.JSON
		return parsed, err
	}
	return tensor.ParseType(text)
}

// Wired returns a fault at key for each optional input that nothing feeds, whose name is more likely misspelt than
// meant. Call it from Bind.
func Wired(key string, inputs []dag.Port) error {
	var faults []error
	for _, port := range inputs {
		if !port.Type.Known() {
			faults = append(faults,
				dag.KeyErrorf(key, "%q is not wired, and no earlier tensor has that name: name one under inputs", port.Name))
		}
	}
	return errors.Join(faults...)
}
