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

// revision is part of every fingerprint. A release that changes what some kind answers must raise it, so that
// the answers of an older tutti are misses.
const revision = 1

// digest returns a hash of some values. Of a struct it covers what its Unwrap returns, and the fields that are exported
// or embedded, by their keys. Those that are zero are left out, so a later release can add one and keep its cached answers.
func digest(values ...any) [32]byte { return describer{}.digest(values...) }

type describer struct {
	hash.Hash
	// file, if not nil, gives what stands for the path in a field that is tagged file:"true".
	file func(path string) any
}

func (d describer) digest(values ...any) [32]byte {
	d.Hash = sha256.New()
	for _, value := range values {
		d.describe(reflect.ValueOf(value))
	}
	return [32]byte(d.Sum(nil))
}

func (d describer) put(format string, args ...any) {
	_, _ = fmt.Fprintf(d, format, args...) // a hash takes everything
}

func (d describer) describe(v reflect.Value) {
	switch v.Kind() {
	case reflect.Invalid, reflect.Func, reflect.Chan:
		d.put("-")
	case reflect.Pointer, reflect.Interface:
		if v.Kind() == reflect.Pointer && !v.IsNil() && v.CanInterface() {
			if wrapper, ok := v.Interface().(interface{ Unwrap() any }); ok {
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
			entry := describer{sha256.New(), d.file}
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

func (d describer) describeStruct(v reflect.Value) {
	if v.Type() == reflect.TypeFor[tensor.Tensor]() && v.CanInterface() {
		if t, _ := v.Interface().(tensor.Tensor); t.DType().IsText() {
			d.put("%s%q", t, tensor.Values[string](t))
		} else if !t.Absent() {
			d.put("%s%q", t, t.Raw())
		}
	}
	d.put("{")
	for field, value := range v.Fields() {
		if !field.IsExported() && !field.Anonymous || value.IsZero() {
			continue
		}
		if d.file != nil && field.Tag.Get("file") != "" {
			path := value.String()
			if value.Kind() == reflect.String || json.Unmarshal(value.Bytes(), &path) == nil {
				value = reflect.ValueOf(d.file(path))
			}
		}
		if key, _, _ := strings.Cut(field.Tag.Get("key"), ","); !field.Anonymous {
			d.put("%s=", cmp.Or(key, field.Name))
		}
		d.describe(value)
	}
	d.put("}")
}

// fingerprint covers all that can change an open step's answer. It reads the step's files whole, and leaves out
// where they lie.
func (n *node) fingerprint() ([32]byte, error) {
	files, err := n.files.contents()
	if err != nil {
		return [32]byte{}, err
	}
	config := describer{file: files.named}.digest(n.Config)
	parts := []any{revision, n.Kind, config, files.others(), n.Caching.Salt, n.Flow, n.Inputs, n.Outputs}
	for _, what := range files.corrections {
		parts = append(parts, what)
	}
	if n.Caching.Recheck > 0 { // its entries hold witnesses, and one without could never be checked
		parts = append(parts, SketchNote)
	}
	for _, l := range n.links {
		parts = append(parts, len(l.from))
		for _, s := range l.from {
			parts = append(parts, s.output().Type, s.output().Padding)
		}
	}
	for _, used := range n.uses {
		sum, err := used.fingerprint()
		if err != nil {
			return sum, err
		}
		parts = append(parts, sum)
	}
	return digest(parts...), nil
}

func (p *Plan) fingerprint() ([32]byte, error) {
	if p.sum != [32]byte{} {
		return p.sum, nil
	}
	spell := func(links []link) (names [][]string) {
		for _, l := range links {
			var from []string
			for _, s := range l.from {
				from = append(from, s.String())
			}
			names = append(names, from)
		}
		return names
	}
	parts := []any{revision, p.inputs, p.defaults, p.outputs, spell(p.links)}
	for _, n := range p.order {
		sum, err := n.fingerprint()
		if err != nil {
			return sum, fmt.Errorf("step %q: %w", n.Name, err)
		}
		parts = append(parts, n.Name, sum, spell(n.links), n.When, n.ContinueOnError, n.fallback, n.EachChunk)
		if n.when != nil && n.when.CountsPositions() {
			parts = append(parts, "positions in code points")
		}
		if n.Hooks.MakesMarks && n.marksWanted {
			parts = append(parts, "marks")
		}
	}
	p.sum = digest(parts...)
	return p.sum, nil
}
