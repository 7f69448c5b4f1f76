package record

import (
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Get returns the value of a key as a T. An empty key stands for the only one of that type, and the key is returned.
// A nested list of numbers counts as an fp32 array, but is inferred only if there is no true array.
// Errors have the code dag.Invalid. With one that is about a value, the key is still returned.
func Get[T any](r Record, key string) (T, string, error) {
	var zero T
	want := TypeOf(zero)
	if key == "" {
		found := r.keysWhere(func(value any) bool { return TypeOf(value) == want })
		if len(found) == 0 && want == ArrayType {
			found = r.keysWhere(func(value any) bool { list, ok := value.(List); return ok && !list.Numbers().Absent() })
		}
		if len(found) != 1 {
			return zero, "", r.notInferred(want.String(), found)
		}
		key = found[0]
	}
	value := r.Value(key)
	if list, ok := value.(List); ok && want == ArrayType {
		if numbers := list.Numbers(); !numbers.Absent() {
			var err error
			value, err = floats(numbers)
			if err != nil {
				return zero, key, within(key, 0, err)
			}
		}
	}
	typed, ok := value.(T)
	if !ok {
		return zero, key, r.mistyped(key, want.String())
	}
	return typed, key, nil
}

// floats rounds a list's fractions to fp32, as Konduit does. Whole numbers may be ids, so they must stay as they are.
func floats(numbers tensor.Tensor) (tensor.Tensor, error) {
	const advice = "a list of numbers becomes a FLOAT array, so send an NDARRAY of another type"
	array, err := numbers.Cast(tensor.FP32)
	if err != nil {
		return array, invalidf("%w: %s", err, advice)
	}
	if numbers.DType() == tensor.Int64 {
		for i, whole := range tensor.Values[int64](numbers) {
			if rounded := float32(whole); rounded >= 1<<63 || int64(rounded) != whole {
				return array, invalidf("element %d would be rounded: %s, or allow that by writing the number with .0", i, advice)
			}
		}
	}
	return array, nil
}

// GetList is as Get, for a list of T.
func GetList[T any](r Record, key string) ([]T, string, error) {
	values, key, _, err := many[T](r, key, false)
	return values, key, err
}

// GetAll is as Get, for a T or a list of them. It reports which it was.
func GetAll[T any](r Record, key string) (values []T, found string, isList bool, err error) {
	return many[T](r, key, true)
}

func many[T any](r Record, key string, orOne bool) ([]T, string, bool, error) {
	var zero T
	want := TypeOf(zero)
	name := "LIST of " + want.String()
	if orOne {
		name = want.String() + " or " + name
	}
	if key == "" {
		found := r.keysWhere(func(value any) bool {
			list, ok := value.(List)
			return ok && list.of == want || orOne && TypeOf(value) == want
		})
		if len(found) != 1 {
			return nil, "", false, r.notInferred(name, found)
		}
		key = found[0]
	}
	value := r.Value(key)
	if list, ok := value.(List); ok && (list.of == want || list.Len() == 0) {
		return items[T](list), key, true, nil
	}
	if one, ok := value.(T); ok && orOne {
		return []T{one}, key, false, nil
	}
	return nil, key, false, r.mistyped(key, name)
}

func (r Record) keysWhere(matches func(value any) bool) (keys []string) {
	for _, field := range r.fields {
		if matches(field.Value) {
			keys = append(keys, field.Key)
		}
	}
	return keys
}

func (r Record) notInferred(want string, found []string) error {
	if len(found) == 0 {
		return dag.Errorf(dag.Invalid, "no key is of type %s: the record has %s", want, r)
	}
	return dag.Errorf(dag.Invalid, "%.60q and %.60q are both of type %s: name one in the step's config", found[0], found[1], want)
}

func (r Record) mistyped(key, want string) error {
	value := r.Value(key)
	if value == nil {
		return dag.Errorf(dag.Invalid, "there is no key %.60q: the record has %s", key, r)
	}
	if list, ok := value.(List); ok && list.of == ListType && want == ArrayType.String() {
		return dag.Errorf(dag.Invalid, "%.60q is not an array: its lists must hold numbers, and be of one length", key)
	}
	return dag.Errorf(dag.Invalid, "%.60q is of type %s, and must be %s", key, Describe(value), want)
}

// String gives the first keys with their types, and not the values, which may be a user's text.
func (r Record) String() string {
	const most = 10
	if len(r.fields) == 0 {
		return "no keys"
	}
	var parts []string
	for _, field := range r.fields[:min(len(r.fields), most)] {
		parts = append(parts, fmt.Sprintf("%.60q (%s)", field.Key, Describe(field.Value)))
	}
	if len(r.fields) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(r.fields)-most))
	}
	return strings.Join(parts, ", ")
}
