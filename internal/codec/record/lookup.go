package record

import (
	"fmt"
	"strings"

	"github.com/tutti-gateway/tutti/tensor"
)

// Get returns the value of a key as a T, and the key. An empty key stands for the only key of that type.
// A nested list of numbers counts as an fp32 array, but an empty key picks one only if there is no true array.
// Errors have the code dag.Invalid. An error about the value still comes with the key.
func Get[T any](r Record, key string) (T, string, error) {
	var zero T
	want := TypeOf(zero)
	if key == "" {
		found := r.keysWhere(func(value any) bool { return TypeOf(value) == want })
		if len(found) == 0 && want == ArrayType {
			found = r.keysWhere(isNumberList)
		}
		if len(found) != 1 {
			return zero, "", r.notInferredError(want.String(), found)
		}
		key = found[0]
	}

	value := r.Value(key)
	if list, ok := value.(List); ok && want == ArrayType {
		if numbers := list.Numbers(); !numbers.Absent() {
			array, err := toFP32(numbers)
			if err != nil {
				return zero, key, inKey(key, err)
			}
			value = array
		}
	}
	typed, ok := value.(T)
	if !ok {
		return zero, key, r.wrongTypeError(key, want.String())
	}
	return typed, key, nil
}

func isNumberList(value any) bool {
	list, ok := value.(List)
	return ok && !list.Numbers().Absent()
}

// toFP32 rounds a list's fractions to fp32, as Konduit does. Whole numbers may be ids, so they must stay as they are.
func toFP32(numbers tensor.Tensor) (tensor.Tensor, error) {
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

// GetList is like Get, for a list of T.
func GetList[T any](r Record, key string) ([]T, string, error) {
	values, key, _, err := getSeveral[T](r, key, false)
	return values, key, err
}

// GetAll is like Get, for either a T or a list of T, and reports which the key holds.
func GetAll[T any](r Record, key string) (values []T, found string, isList bool, err error) {
	return getSeveral[T](r, key, true)
}

func getSeveral[T any](r Record, key string, allowSingle bool) ([]T, string, bool, error) {
	var zero T
	want := TypeOf(zero)
	name := "LIST of " + want.String()
	if allowSingle {
		name = want.String() + " or " + name
	}
	if key == "" {
		found := r.keysWhere(func(value any) bool {
			if list, ok := value.(List); ok && list.of == want {
				return true
			}
			return allowSingle && TypeOf(value) == want
		})
		if len(found) != 1 {
			return nil, "", false, r.notInferredError(name, found)
		}
		key = found[0]
	}

	value := r.Value(key)
	if list, ok := value.(List); ok && (list.of == want || list.Len() == 0) {
		return itemsOf[T](list), key, true, nil
	}
	if one, ok := value.(T); ok && allowSingle {
		return []T{one}, key, false, nil
	}
	return nil, key, false, r.wrongTypeError(key, name)
}

func (r Record) keysWhere(matches func(value any) bool) (keys []string) {
	for _, field := range r.fields {
		if matches(field.Value) {
			keys = append(keys, field.Key)
		}
	}
	return keys
}

func (r Record) notInferredError(want string, found []string) error {
	if len(found) == 0 {
		return invalidf("no key is of type %s: the record has %s", want, r)
	}
	return invalidf("%.60q and %.60q are both of type %s: name one in the step's config", found[0], found[1], want)
}

func (r Record) wrongTypeError(key, want string) error {
	value := r.Value(key)
	if value == nil {
		return invalidf("there is no key %.60q: the record has %s", key, r)
	}
	if list, ok := value.(List); ok && list.of == ListType && want == ArrayType.String() {
		return invalidf("%.60q is not an array: its lists must hold numbers, and be of one length", key)
	}
	return invalidf("%.60q is of type %s, and must be %s", key, Describe(value), want)
}

// String gives the first keys with their types, and not the values, which may be a user's text.
func (r Record) String() string {
	const maxShown = 10
	if len(r.fields) == 0 {
		return "no keys"
	}
	var parts []string
	for _, field := range r.fields[:min(len(r.fields), maxShown)] {
		parts = append(parts, fmt.Sprintf("%.60q (%s)", field.Key, Describe(field.Value)))
	}
	if len(r.fields) > maxShown {
		parts = append(parts, fmt.Sprintf("and %d more", len(r.fields)-maxShown))
	}
	return strings.Join(parts, ", ")
}
