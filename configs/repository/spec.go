package repository

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

const maxTensors = 4096

// spec is an input or an output in a config. dims faces the caller and inner the model. Neither has the batch axis.
type spec struct {
	name        string
	dims, inner tensor.Type
	optional    bool
}

func (s spec) reshaped() bool { return !slices.Equal(s.dims.Shape, s.inner.Shape) }

func specIndex(specs []spec, name string) int {
	return slices.IndexFunc(specs, func(s spec) bool { return s.name == name })
}

func specNames(specs []spec) (names []string) {
	for _, s := range specs {
		names = append(names, s.name)
	}
	return names
}

// whole returns a type with the model's batch axis, if it has one.
func (m *Model) whole(t tensor.Type) tensor.Type {
	if m.maxBatch() == 0 {
		return t
	}
	return tensor.TypeOf(t.DType, append([]int{tensor.Variable}, t.Shape...)...)
}

// rowType is how tutti's own steps and callers see a tensor without its batch axis.
func rowType(t tensor.Type) tensor.Type {
	if t.DType.IsText() {
		t.DType = tensor.String
	}
	if slices.Equal(t.Shape, []int{1}) {
		t.Shape = nil
	}
	return t
}

func spell[T any](shape []T) string { return strings.ReplaceAll(fmt.Sprint(shape), " ", ",") }

// declared is what inputs and outputs have in common.
type declared interface {
	GetName() string
	GetDataType() pb.DataType
	GetDims() []int64
	GetReshape() *pb.ModelTensorReshape
}

func isPartial[T declared](t T) bool {
	return t.GetDataType() == pb.DataType_TYPE_INVALID || len(t.GetDims()) == 0
}

func readSpecs[T declared](m *Model, role string, all []T) (specs []spec) {
	if len(all) > maxTensors {
		m.faultf(m.at(role), "the model has %d %ss, and the limit is %d", len(all), role, maxTensors)
		return nil
	}
	for _, t := range all {
		s := spec{name: t.GetName()}
		faultf := func(format string, args ...any) {
			m.faultf(m.at(role, s.name), "%s %q: %s", role, s.name, fmt.Sprintf(format, args...))
		}
		dtype, err := v2codec.ParseConfigDatatype(t.GetDataType())
		s.dims = typeOf(dtype, t.GetDims())
		s.inner = s.dims
		if t.GetReshape() != nil {
			s.inner = typeOf(dtype, t.GetReshape().GetShape())
		}
		if in, ok := any(t).(*pb.ModelInput); ok {
			s.optional = in.GetOptional()
			if in.GetFormat() != pb.ModelInput_FORMAT_NONE && s.dims.Rank() != 3 {
				faultf("%s needs three dims, but got %s", in.GetFormat(), spell(t.GetDims()))
			}
		}
		sizes := slices.Concat(t.GetDims(), t.GetReshape().GetShape())
		switch {
		case s.name == "":
			faultf("it has no name")
		case specIndex(specs, s.name) >= 0:
			faultf("there are two of that name")
		case err != nil:
			faultf("it has no data_type")
		case s.dims.Rank() == 0:
			faultf("it has no dims: one value is dims: [1]")
		case max(s.dims.Rank(), s.inner.Rank()) >= tensor.MaxRank:
			faultf("the limit is %d axes", tensor.MaxRank-1)
		case slices.ContainsFunc(sizes, func(size int64) bool { return size == 0 || size < tensor.Variable || size > math.MaxInt32 }):
			faultf("each size must be from 1 to %d, or -1 for any, but got %s", math.MaxInt32, spell(sizes))
		case s.inner.Rank() == 0 && m.maxBatch() == 0:
			faultf("an empty reshape needs a max_batch_size above 0")
		case !slices.Equal(products(s.dims), products(s.inner)):
			faultf("dims %s and reshape %s do not have the same elements", spell(s.dims.Shape), spell(s.inner.Shape))
		}
		specs = append(specs, s)
	}
	return specs
}

func typeOf(dtype tensor.DType, dims []int64) tensor.Type {
	t := tensor.TypeOf(dtype)
	for _, size := range dims {
		t.Shape = append(t.Shape, int(size))
	}
	return t
}

// products returns those of the sizes between a type's variable axes.
func products(t tensor.Type) []int {
	all := []int{1}
	for _, size := range t.Shape {
		if size == tensor.Variable {
			all = append(all, 1)
		} else {
			all[len(all)-1] *= size
		}
	}
	return all
}

// reshape carries the sizes of the variable axes from one type to the other, in order.
func reshape(value tensor.Tensor, from, to tensor.Type) (tensor.Tensor, error) {
	if value.Absent() || slices.Equal(from.Shape, to.Shape) {
		return value, nil
	}
	from.DType = tensor.Any
	if !from.Holds(value) {
		return value, fmt.Errorf("its reshape needs the shape %s, but got %s", spell(from.Shape), value)
	}
	shape := slices.Clone(to.Shape)
	next := 0
	for axis, size := range from.Shape {
		if size == tensor.Variable {
			next += slices.Index(to.Shape[next:], tensor.Variable)
			shape[next] = value.Dim(axis)
			next++
		}
	}
	return value.Reshape(shape...)
}
