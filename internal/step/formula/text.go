package formula

import (
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm/runtime"
)

// The library's len counts code points, as a tokenizer's offsets do, but its slices, indexes and searches count bytes.
// These functions stand in for them, under names that cannot be typed.
const (
	sliceName         = "a slice"
	optionalSliceName = "an optional slice"
	charactersName    = "an index"
	indexOfName       = "indexOf()"
	lastIndexOfName   = "lastIndexOf()"
	byteLengthName    = "len()"
)

var textFunctions = map[string]*builtin.Function{
	sliceName:         {Func: sliceValue, Validate: validateSlice},
	optionalSliceName: {Func: sliceUnlessNil, Validate: validateSlice},
	charactersName:    {Func: splitCharacters, Validate: validateCharacters},
	indexOfName:       searchFunction(strings.Index),
	lastIndexOfName:   searchFunction(strings.LastIndex),
	byteLengthName:    {Func: countBytes, Types: []reflect.Type{reflect.TypeFor[func(string) int]()}},
}

func sliceValue(args ...any) (any, error) {
	text, ok := args[0].(string)
	if !ok {
		return runtime.Slice(args[0], args[1], args[2]), nil
	}
	end := byteOffset(text, runtime.ToInt(args[2]))
	start := min(byteOffset(text, runtime.ToInt(args[1])), end)
	return text[start:end], nil
}

func sliceUnlessNil(args ...any) (any, error) {
	if args[0] == nil {
		return args[0], nil
	}
	return sliceValue(args...)
}

func validateSlice(types []reflect.Type) (reflect.Type, error) {
	for _, bound := range types[1:] {
		if bound != intType && bound != anyType {
			return nil, fmt.Errorf("non-integer slice index %s", bound)
		}
	}
	return types[0], nil
}

// byteOffset returns where a code point starts, or the nearer end of the text if there is no such one. A negative
// position counts from the end.
func byteOffset(text string, position int) int {
	if position < 0 {
		position = max(position+utf8.RuneCountInString(text), 0)
	}
	if position >= len(text) {
		return len(text)
	}
	for offset := range text {
		if position == 0 {
			return offset
		}
		position--
	}
	return len(text)
}

// splitCharacters turns a text into the list of its code points, and leaves any other value as it is.
func splitCharacters(args ...any) (any, error) {
	if text, ok := args[0].(string); ok {
		return strings.Split(text, ""), nil
	}
	return args[0], nil
}

func validateCharacters(types []reflect.Type) (reflect.Type, error) {
	if types[0] == stringType {
		return listOf(stringType, 1), nil
	}
	return types[0], nil
}

// searchFunction makes a function that finds a part of a text, and gives its position in code points.
func searchFunction(find func(text, part string) int) *builtin.Function {
	return &builtin.Function{
		Func: func(args ...any) (any, error) {
			text := args[0].(string)
			offset := find(text, args[1].(string))
			if offset < 0 {
				return offset, nil
			}
			return utf8.RuneCountInString(text[:offset]), nil
		},
		Types: []reflect.Type{reflect.TypeOf(find)},
	}
}

func countBytes(args ...any) (any, error) { return len(args[0].(string)), nil }
