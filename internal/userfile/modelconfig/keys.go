package modelconfig

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// maxNamedKeys bounds the length of a refusal.
const maxNamedKeys = 8

// Keys sorts the keys of one of a model's JSON files, so that none is ignored by accident.
// A name in a list may start or end with *, which stands for any text.
type Keys struct {
	// Followed keys are implemented by the file's reader.
	Followed []string
	// Harmless keys cannot change an answer, whatever their values.
	Harmless []string
	// Fixed keys are implemented at one value, which is written as JSON. They may also be null.
	Fixed map[string]string
	// Remedy says how to run a model that has a key on no list, if there is a better way than to edit the file.
	Remedy string
}

// With returns the keys of k and of more.
func (k Keys) With(more Keys) Keys {
	fixed := map[string]string{}
	maps.Copy(fixed, k.Fixed)
	maps.Copy(fixed, more.Fixed)
	return Keys{
		Followed: slices.Concat(k.Followed, more.Followed),
		Harmless: slices.Concat(k.Harmless, more.Harmless),
		Fixed:    fixed,
		Remedy:   cmp.Or(more.Remedy, k.Remedy),
	}
}

// Read decodes the JSON object at path into v, as the function Read does, unless Check refuses its keys.
func (k Keys) Read(path string, v any) error {
	var object map[string]any
	if err := Read(path, &object); err != nil {
		return err
	}
	if err := k.Check(filepath.Base(path), object); err != nil {
		return err
	}
	return Read(path, v)
}

// Check refuses, by name, each key of an object that is fixed at another value or is on no list.
// A null counts as left out. where is what the error calls the object, such as its file's name.
func (k Keys) Check(where string, object map[string]any) error {
	var unknown []string
	for _, key := range slices.Sorted(maps.Keys(object)) {
		value := object[key]
		if value == nil {
			continue
		}
		only, fixed := k.Fixed[key]
		if fixed && !equalsJSON(value, only) {
			text, _ := json.Marshal(value) // it came from JSON
			return fmt.Errorf("%s sets %s to %.120s, and only %s is implemented", where, key, text, only)
		}
		if !fixed && !matches(k.Followed, key) && !matches(k.Harmless, key) {
			unknown = append(unknown, key)
		}
	}

	if len(unknown) == 0 {
		return nil
	}
	return &UnknownKeysError{Where: where, Keys: unknown, Remedy: cmp.Or(k.Remedy, "remove it from a copy of the model's folder")}
}

func equalsJSON(value any, text string) bool {
	var other any
	return json.Unmarshal([]byte(text), &other) == nil && reflect.DeepEqual(value, other)
}

func matches(patterns []string, key string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if suffix, ok := strings.CutPrefix(pattern, "*"); ok {
			return strings.HasSuffix(key, suffix)
		}
		if prefix, ok := strings.CutSuffix(pattern, "*"); ok {
			return strings.HasPrefix(key, prefix)
		}
		return key == pattern
	})
}
