package scaffold

import (
	"fmt"
	"slices"
	"strings"
)

// The containers of a config. A value in one is a string, bool, number, nil or another container.
type (
	mapping []entry // keeps its order
	steps   []mapping
	list    []any
)

// An entry is one key of a mapping.
type entry struct {
	key     string
	value   any
	comment string
	// A disabled entry is written commented out in YAML, and not at all in JSON.
	disabled bool
}

// pairs makes a mapping of keys and values, which alternate.
func pairs(items ...any) (m mapping) {
	for i := 0; i < len(items); i += 2 {
		m = append(m, entry{key: fmt.Sprint(items[i]), value: items[i+1]})
	}
	return m
}

// with returns a copy of m with one more key. The comment may be empty.
func (m mapping) with(key string, value any, comment string) mapping {
	return append(slices.Clip(m), entry{key: key, value: value, comment: comment})
}

// withDisabled returns a copy of m with one more key, which the user may uncomment.
func (m mapping) withDisabled(key string, value any, comment string) mapping {
	return append(slices.Clip(m), entry{key: key, value: value, comment: comment, disabled: true})
}

func listOf[T any](items []T) list {
	values := make(list, len(items))
	for i, item := range items {
		values[i] = item
	}
	return values
}

// escapeVariables keeps the config reader from taking a part of a string for a variable.
func escapeVariables(s string) string { return strings.ReplaceAll(s, "${", "$${") }
