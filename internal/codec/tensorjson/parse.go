package tensorjson

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/tensor"
)

// Every function in this file takes one JSON value that is known to be valid, as a jsontext.Decoder returns it.

// Parse reads a tensor of the given type. Null is an absent tensor.
func Parse(value jsontext.Value, want tensor.Type) (tensor.Tensor, error) {
	return parse(value, want, false)
}

// ParseLiteral is Parse for a value in a config, where quotes say little: 1.10 may be a string, and "${N}" a number.
func ParseLiteral(value jsontext.Value, want tensor.Type) (tensor.Tensor, error) {
	return parse(value, want, true)
}

func parse(value jsontext.Value, want tensor.Type, literal bool) (tensor.Tensor, error) {
	if value.Kind() == 'n' {
		return tensor.Tensor{}, nil
	}
	if want.AnyRank {
		want = tensor.TypeOf(want.DType, slices.Repeat([]int{tensor.Variable}, min(Depth(value), tensor.MaxRank))...)
	}
	if want.DType == tensor.String && want.Rank() == 0 && value.Kind() == '"' { // the usual input
		text, err := unquote(bytes.TrimSpace(value))
		return tensor.Scalar(text), err
	}

	p := parser{
		want:     want,
		shape:    slices.Clone(want.Shape),
		elements: elements{dtype: want.DType, literal: literal},
	}
	if err := p.read(bytes.TrimSpace(value), 0); err != nil {
		return tensor.Tensor{}, fmt.Errorf("expected %s, but %w", want, err)
	}
	for axis, size := range p.shape {
		p.shape[axis] = max(size, 0) // an empty list says nothing of the axes inside it
	}
	flat, err := p.elements.tensor()
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("expected %s, but %w", want, err)
	}
	return flat.Reshape(p.shape...)
}

// A parser reads nested lists, checking their sizes and collecting their elements.
type parser struct {
	want     tensor.Type
	shape    []int // want.Shape, with the variable sizes filled in as they are found
	elements elements
}

// read takes in a value that stands for the axes from axis on.
func (p *parser) read(value jsontext.Value, axis int) error {
	if axis == len(p.shape) {
		return p.elements.add(value)
	}
	if value.Kind() != '[' {
		return fmt.Errorf("got %s where a list belongs", Describe(value))
	}
	count := 0
	for item := range Items(value) {
		if err := p.read(item, axis+1); err != nil {
			return err
		}
		count++
	}
	switch size := p.shape[axis]; {
	case size == tensor.Variable:
		p.shape[axis] = count
	case size != count && p.want.Shape[axis] == tensor.Variable:
		return fmt.Errorf("got lists of both %d and %d on axis %d", size, count, axis)
	case size != count:
		return fmt.Errorf("got a list of %d on axis %d", count, axis)
	}
	return nil
}
