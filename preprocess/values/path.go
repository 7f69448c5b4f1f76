package values

import (
	"bytes"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

// path leads to a part of a JSON value. Each hop is a key (string), a position (int) or everyItem.
type path []any

type everyItem struct{}

// hopPattern matches one hop: .key, ["key"], ['key'], [position] or [*], in its groups 1 to 5.
var hopPattern = regexp.MustCompile(`^(?:\.([^.\[\]]+)|\["([^"]*)"\]|\['([^']*)'\]|\[(-?\d{1,9})\]|\[(\*)\])`)

func parsePath(text string) (p path, err error) {
	rest := text
	if rest == "$" || strings.HasPrefix(rest, "$.") || strings.HasPrefix(rest, "$[") {
		rest = rest[1:]
	} else if !strings.HasPrefix(rest, "[") {
		rest = "." + rest
	}
	for rest != "" {
		found := hopPattern.FindStringSubmatch(rest)
		switch {
		case found == nil:
			return nil, fmt.Errorf(`path %q: expected keys and positions, as in user.name, items[0], items[*].id or ["a.b"]`,
				text)
		case found[5] != "":
			p = append(p, everyItem{})
		case found[4] != "":
			position, _ := strconv.Atoi(found[4]) // nine digits fit
			p = append(p, position)
		default:
			p = append(p, found[1]+found[2]+found[3])
		}
		rest = rest[len(found[0]):]
	}
	return p, nil
}

var null = jsontext.Value("null")

// lookUp returns the part of a valid JSON value that the path leads to, or null.
func (p path) lookUp(value jsontext.Value) jsontext.Value {
	if len(p) == 0 {
		return value
	}
	switch next := p[0].(type) {
	case string:
		for key, member := range members(value) {
			if key == next {
				return p[1:].lookUp(member)
			}
		}
	case int:
		if value.Kind() == '[' {
			return p[1:].lookUp(item(value, next))
		}
	default:
		if value.Kind() == '[' {
			list := []byte{'['}
			for item := range tensorjson.Items(value) {
				list = append(append(list, p[1:].lookUp(item)...), ',')
			}
			return append(bytes.TrimSuffix(list, []byte(",")), ']')
		}
	}
	return null
}

// item returns the item of a JSON list at a position, which may count from the end, or null.
func item(list jsontext.Value, position int) jsontext.Value {
	if position < 0 {
		for range tensorjson.Items(list) {
			position++
		}
	}
	for value := range tensorjson.Items(list) {
		position--
		if position == -1 {
			return value
		}
	}
	return null
}

// members yields the keys and values of a valid value, if it is an object.
func members(object jsontext.Value) iter.Seq2[string, jsontext.Value] {
	return func(yield func(string, jsontext.Value) bool) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(slices.Clip(object)), jsontext.AllowDuplicateNames(true))
		if token, err := decoder.ReadToken(); err != nil || token.Kind() != '{' {
			return
		}
		for {
			token, err := decoder.ReadToken()
			if err != nil || token.Kind() != '"' {
				return
			}
			key := token.String()
			if value, err := decoder.ReadValue(); err != nil || !yield(key, value.Clone()) {
				return
			}
		}
	}
}
