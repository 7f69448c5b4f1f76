package dag

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"reflect"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/tensor"
)

// unwrapper is a config or a section whose keys lie in another struct.
type unwrapper interface{ Unwrap() any }

// digest returns a hash of some values. Cache keys are made of these, so what it writes must never change.
//
// Of a struct it covers what its Unwrap returns, and the fields that are exported or embedded, in order, by their keys
// or else their names. Fields that are zero are left out, so a later release can add one and keep its cached answers.
func digest(values ...any) [32]byte { return digester{}.digest(values...) }

// digester writes a description of values into a hash.
type digester struct {
	hash.Hash
	// file, if not nil, gives what stands for the path in a field that is tagged file:"true".
	file func(path string) any
}

func (d digester) digest(values ...any) [32]byte {
	d.Hash = sha256.New()
	for _, value := range values {
		d.describe(reflect.ValueOf(value))
	}
	return [32]byte(d.Sum(nil))
}

func (d digester) put(format string, args ...any) {
	_, _ = fmt.Fprintf(d, format, args...) // a hash takes everything
}

func (d digester) describe(v reflect.Value) {
	switch v.Kind() {
	case reflect.Invalid, reflect.Func, reflect.Chan:
		d.put("-")
	case reflect.Pointer, reflect.Interface:
		if v.Kind() == reflect.Pointer && !v.IsNil() && v.CanInterface() {
			if wrapper, ok := v.Interface().(unwrapper); ok {
				d.describe(reflect.ValueOf(wrapper.Unwrap()))
			}
		}
		d.describe(v.Elem())
	case reflect.Slice, reflect.Array:
		d.put("[%d:", v.Len())
		for i := range v.Len() {
			d.describe(v.Index(i))
		}
	case reflect.Map:
		var entries []string
		for key, value := range v.Seq2() {
			entry := digester{Hash: sha256.New(), file: d.file}
			entry.describe(key)
			entry.describe(value)
			entries = append(entries, string(entry.Sum(nil)))
		}
		slices.Sort(entries)
		d.put("map%x", entries)
	case reflect.Struct:
		d.describeStruct(v)
	default:
		d.put("%#v,", v)
	}
}

func (d digester) describeStruct(v reflect.Value) {
	if v.Type() == reflect.TypeFor[tensor.Tensor]() && v.CanInterface() {
		t, _ := v.Interface().(tensor.Tensor)
		d.describeTensor(t)
	}
	d.put("{")
	for field, value := range v.Fields() {
		isPrivate := !field.IsExported() && !field.Anonymous
		if isPrivate || value.IsZero() {
			continue
		}
		if d.file != nil && field.Tag.Get("file") != "" {
			value = d.replacePath(value)
		}
		if !field.Anonymous {
			key, _, _ := strings.Cut(field.Tag.Get("key"), ",")
			d.put("%s=", cmp.Or(key, field.Name))
		}
		d.describe(value)
	}
	d.put("}")
}

func (d digester) describeTensor(t tensor.Tensor) {
	if t.DType().IsText() {
		d.put("%s%q", t, tensor.Values[string](t))
	} else if !t.Absent() {
		d.put("%s%q", t, t.Raw())
	}
}

// replacePath returns what stands for the path in a field, which is a string or JSON. JSON that is no string stays as it is.
func (d digester) replacePath(value reflect.Value) reflect.Value {
	if value.Kind() == reflect.String {
		return reflect.ValueOf(d.file(value.String()))
	}
	path := value.String() // a JSON null leaves this placeholder, which is therefore part of cache keys
	if json.Unmarshal(value.Bytes(), &path) != nil {
		return value
	}
	return reflect.ValueOf(d.file(path))
}
