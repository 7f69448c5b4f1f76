package tensor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// Variable is the size of an axis whose length differs from row to row.
	Variable = -1
	// MaxRank is the most axes that a type may have.
	MaxRank = 16
)

// Type describes the tensors that one row may hold. An empty Shape is a scalar.
type Type struct {
	DType   DType
	Shape   []int
	AnyRank bool // Shape is unused, and any shape will do
}

// TypeOf returns the type with the given elements and axes.
func TypeOf(dtype DType, shape ...int) Type { return Type{DType: dtype, Shape: shape} }

// AnyShape returns the type with the given elements and any axes.
func AnyShape(dtype DType) Type { return Type{DType: dtype, AnyRank: true} }

// ParseType reads a type as String writes it: string, int64[3], fp32[-1,384].
func ParseType(text string) (Type, error) {
	name, dims, hasShape := strings.Cut(strings.TrimSpace(text), "[")
	dtype, err := ParseDType(strings.TrimSpace(name))
	if err != nil || !hasShape {
		return TypeOf(dtype), err
	}
	dims, closed := strings.CutSuffix(dims, "]")
	if !closed {
		return Type{}, fmt.Errorf("type %q lacks its closing ]", text)
	}
	t := TypeOf(dtype)
	for dim := range strings.SplitSeq(dims, ",") {
		size, err := strconv.ParseInt(strings.TrimSpace(dim), 10, 32)
		if err != nil || size < Variable {
			return Type{}, fmt.Errorf("type %q: axis %q is neither a size nor -1, which stands for any size", text, dim)
		}
		t.Shape = append(t.Shape, int(size))
	}
	if len(t.Shape) > MaxRank {
		return Type{}, fmt.Errorf("type has %d axes, and the limit is %d", len(t.Shape), MaxRank)
	}
	return t, nil
}

// String returns the type as a config writes it, such as fp32[-1,384].
func (t Type) String() string {
	switch {
	case t.AnyRank:
		return t.DType.String() + "[...]"
	case len(t.Shape) == 0:
		return t.DType.String()
	}
	dims := make([]string, len(t.Shape))
	for i, size := range t.Shape {
		dims[i] = strconv.Itoa(size)
	}
	return t.DType.String() + "[" + strings.Join(dims, ",") + "]"
}

// Rank returns the number of axes.
func (t Type) Rank() int { return len(t.Shape) }

// Known reports whether t names one element type. Its rank may still be open.
func (t Type) Known() bool { return !t.DType.isClass() }

// Admits reports whether some tensor of type given is also of type t.
func (t Type) Admits(given Type) bool {
	if given.Known() && !t.DType.Accepts(given.DType) {
		return false
	}
	if t.AnyRank || given.AnyRank {
		return true
	}
	return slices.EqualFunc(t.Shape, given.Shape, func(a, b int) bool { return a == b || a == Variable || b == Variable })
}

// Covers reports whether every tensor of type given is also of type t.
func (t Type) Covers(given Type) bool {
	if !t.DType.Accepts(given.DType) {
		return false
	}
	if t.AnyRank || given.AnyRank {
		return t.AnyRank
	}
	return slices.EqualFunc(t.Shape, given.Shape, func(a, b int) bool { return a == b || a == Variable })
}

// Holds reports whether value is of type t.
func (t Type) Holds(value Tensor) bool {
	if value.Absent() || !t.DType.Accepts(value.dtype) {
		return false
	}
	if !t.AnyRank && len(t.Shape) != value.Rank() {
		return false
	}
	for axis, size := range t.Shape {
		if size != Variable && size != value.Dim(axis) {
			return false
		}
	}
	return true
}
