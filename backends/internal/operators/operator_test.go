package operators

import (
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/tutti-gateway/tutti/backends/internal/kernels"
)

// The operators' answers are tested through whole models, in backends/internal/engine and the kinds.

type settings map[string]int

func (s settings) Int(name string) int       { return s[name] }
func (s settings) Float(name string) float32 { return float32(s[name]) }

func tensorOf[T any](values []T, shape ...int64) Tensor {
	return Tensor{Given: true, Shape: shape, Data: unsafe.Pointer(unsafe.SliceData(values))}
}

func zeros(shape ...int64) Tensor { return tensorOf(make([]float32, 1024), shape...) }

func list[T any](values ...T) Tensor { return tensorOf(values, int64(len(values))) }

// call returns the output, which is in memory of its own unless some is given.
func call(t *testing.T, operator Operator, s settings, out []float32, inputs ...Tensor) ([]float32, error) {
	t.Helper()
	if kernels.Fastest() == nil {
		t.Skip("there are no kernels for this processor")
	}
	c := &Call{Inputs: make([]Tensor, len(operator.Inputs)), Allocate: func(shape []int64) ([]float32, error) {
		if out == nil {
			out = slices.Clone(elements[float32](zeros(shape...)))
		}
		return out, nil
	}}
	copy(c.Inputs, inputs)
	err := operator.Bind(s)(c)
	return out, err
}

func TestInputsThatDoNotFitAreRefused(t *testing.T) {
	var none Tensor
	layer := settings{"in": 4, "out": 3, "format": int(kernels.Int16)}
	packed := list(make([]byte, kernels.Int16.PackedSize(4, 3))...)
	heads := settings{"heads": 2}
	plane := zeros(2, 1, 3, 4)
	for _, c := range []struct {
		operator Operator
		settings settings
		inputs   []Tensor
		want     string
	}{
		{linearOperator, layer, []Tensor{zeros(2, 5), packed}, "input x"},
		{linearOperator, layer, []Tensor{zeros(), packed}, "input x"},
		{linearOperator, layer, []Tensor{zeros(2, 4), packed, zeros(1, 3)}, "input residual"},
		{linearOperator, layer, []Tensor{zeros(2, 4), list[byte](1)}, "weights"},
		{normOperator, nil, []Tensor{zeros(2, 4), zeros(3)}, "input x"},
		{normOperator, nil, []Tensor{zeros(2, 4), zeros(4), zeros(3)}, "input shift"},
		{attentionOperator, heads, []Tensor{zeros(5, 12)}, "input states"},
		{attentionOperator, heads, []Tensor{zeros(1, 5, 8)}, "input queries"},
		{attentionOperator, heads, []Tensor{zeros(1, 5, 12), zeros()}, "input bias"},
		{attentionOperator, heads, []Tensor{zeros(1, 5, 12), zeros(4)}, "input bias"},
		{attentionOperator, heads, []Tensor{zeros(1, 5, 12), zeros(3, 5, 5)}, "input bias"},
		{attentionOperator, heads, []Tensor{zeros(5, 12), none, list[int64](0, 6)}, "input starts"},
		{attentionOperator, heads, []Tensor{zeros(5, 12), none, list[int64](-1, 2)}, "input starts"},
		{attentionOperator, heads, []Tensor{zeros(1, 5, 12), none, none, zeros(3, 3)}, "input by_distance"},
		{attentionOperator, heads, []Tensor{zeros(1, 5, 4), none, none, none, zeros(1, 5, 4), zeros(1, 4, 4)}, "input keys"},
		{meanOperator, nil, []Tensor{zeros(2, 5, 4), zeros(2, 4)}, "input mask"},
		{appendOperator, nil, []Tensor{zeros(2, 3, 4), list[int32](0, 0), zeros(2, 4)}, "input plane"},
		{appendOperator, nil, []Tensor{plane, list[int32](0, 3), zeros(2, 4)}, "input lengths"},
		{appendOperator, nil, []Tensor{plane, list[int32](0, -1), zeros(2, 4)}, "input lengths"},
		{appendOperator, settings{"part": 1}, []Tensor{plane, list[int32](0, 0), zeros(2, 4)}, "input x"},
		{cachedAttentionOperator, nil, []Tensor{plane, list[int32](1, 0), zeros(2, 4), plane}, "input lengths"},
		{cachedAttentionOperator, nil, []Tensor{plane, list[int32](1, 4), zeros(2, 4), plane}, "input lengths"},
		{cachedAttentionOperator, nil, []Tensor{plane, list[int32](1), zeros(2, 4), plane}, "input lengths"},
		{cachedAttentionOperator, nil, []Tensor{plane, list[int32](1, 1), zeros(2, 4), zeros(2, 1, 2, 4)}, "input values"},
	} {
		if _, err := call(t, c.operator, c.settings, nil, c.inputs...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s on %v: got %v, want an error about its %s", c.operator.Name, c.inputs, err, c.want)
		}
	}
}

func TestAppendCopiesAPlaneOnlyToOtherMemory(t *testing.T) {
	want := []float32{1, 8, 3, 9, 11, 6, 12, 8}
	for _, inPlace := range []bool{false, true} {
		plane := []float32{1, 2, 3, 4, 5, 6, 7, 8}
		var out []float32
		if inPlace {
			out = plane
		}
		x := tensorOf([]float32{0, 0, 8, 9, 0, 0, 11, 12}, 2, 4)
		got, err := call(t, appendOperator, settings{"part": 1}, out, tensorOf(plane, 2, 2, 2, 1), list[int32](1, 0), x)
		if err != nil || !slices.Equal(got, want) || slices.Equal(plane, want) != inPlace {
			t.Errorf("in place %t: got %v and %v, and the input is %v", inPlace, got, err, plane)
		}
	}
}
