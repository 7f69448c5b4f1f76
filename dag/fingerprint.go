package dag

import (
	"crypto/sha256"
	"fmt"
	"io"
	"reflect"

	"github.com/tutti-gateway/tutti/tensor"
)

// revision is part of every fingerprint. A release that changes what some kind answers must raise it, so that
// the answers of an older tutti are misses.
const revision = 1

// digest returns a hash of some values. Of a struct it covers the fields that are exported or embedded.
func digest(values ...any) (sum [32]byte) {
	h := sha256.New()
	for _, value := range values {
		describe(h, reflect.ValueOf(value))
	}
	h.Sum(sum[:0])
	return sum
}

func describe(w io.Writer, v reflect.Value) {
	put := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) } // a hash takes everything
	switch v.Kind() {
	case reflect.Invalid, reflect.Func, reflect.Chan:
		put("-")
	case reflect.Pointer, reflect.Interface:
		describe(w, v.Elem())
	case reflect.Slice, reflect.Array:
		put("[%d:", v.Len())
		for i := range v.Len() {
			describe(w, v.Index(i))
		}
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[tensor.Tensor]() && v.CanInterface() {
			if t, _ := v.Interface().(tensor.Tensor); !t.Absent() && t.DType().IsText() {
				put("%s%q", t, tensor.Values[string](t))
			} else if !t.Absent() {
				put("%s%q", t, t.Raw())
			}
		}
		put("{")
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() || field.Anonymous {
				put("%s=", field.Name)
				describe(w, v.Field(i))
			}
		}
		put("}")
	default:
		put("%#v,", v)
	}
}

// fingerprint covers all that can change an open step's answer. It reads the step's files whole.
func (n *node) fingerprint() ([32]byte, error) {
	sums, err := n.files.sums()
	for _, used := range n.uses {
		if err == nil {
			var sum [32]byte
			sum, err = used.fingerprint()
			sums = append(sums, sum)
		}
	}
	return digest(revision, n.made, sums), err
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
		parts = append(parts, n.Name, sum, spell(n.links), n.When, n.Tolerant, n.fallback, n.EachPiece)
	}
	p.sum = digest(parts...)
	return p.sum, nil
}
