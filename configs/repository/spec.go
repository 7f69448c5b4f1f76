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

// spec is an input or an output in a config. Its types have no batch axis.
type spec struct {
	name     string
	dims     tensor.Type // as callers see the tensor
	inner    tensor.Type // as the model sees it: the config's reshape, or else dims
	optional bool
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

// wholeType returns a type with the model's batch axis, if it has one.
func (m *Model) wholeType(t tensor.Type) tensor.Type {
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

func isScalarType(t tensor.Type) bool { return !t.AnyRank && t.Rank() == 0 }

// mayBeOneElement reports whether each of a type's sizes is 1 or variable.
func mayBeOneElement(t tensor.Type) bool {
	return !slices.ContainsFunc(t.Shape, func(size int) bool { return size > 1 })
}

// formatShape writes a shape as [1,2,3].
func formatShape[T any](shape []T) string { return strings.ReplaceAll(fmt.Sprint(shape), " ", ",") }

// tensorConfig is what a config's inputs and outputs have in common.
type tensorConfig interface {
	GetName() string
	GetDataType() pb.DataType
	GetDims() []int64
	GetReshape() *pb.ModelTensorReshape
}

// isPartial reports whether a tensor's entry lacks its data_type or its dims.
func isPartial[T tensorConfig](t T) bool {
	return t.GetDataType() == pb.DataType_TYPE_INVALID || len(t.GetDims()) == 0
}

// readSpecs reads and checks a config's inputs or outputs. role is "input" or "output".
func readSpecs[T tensorConfig](m *Model, role string, configs []T) (specs []spec) {
	if len(configs) > maxTensors {
		m.faultf(m.at(role), "the model has %d %ss, and the limit is %d", len(configs), role, maxTensors)
		return nil
	}
	for _, config := range configs {
		specs = append(specs, m.readSpec(role, config, specs))
	}
	return specs
}

func (m *Model) readSpec(role string, config tensorConfig, earlier []spec) spec {
	s := spec{name: config.GetName()}
	faultf := func(format string, args ...any) {
		m.faultf(m.at(role, s.name), "%s %q: %s", role, s.name, fmt.Sprintf(format, args...))
	}
	dtype, dtypeErr := v2codec.ParseConfigDatatype(config.GetDataType())
	s.dims = typeOf(dtype, config.GetDims())
	s.inner = s.dims
	if config.GetReshape() != nil {
		s.inner = typeOf(dtype, config.GetReshape().GetShape())
	}
	if in, ok := config.(*pb.ModelInput); ok {
		s.optional = in.GetOptional()
		if in.GetFormat() != pb.ModelInput_FORMAT_NONE && s.dims.Rank() != 3 {
			faultf("%s needs three dims, but got %s", in.GetFormat(), formatShape(config.GetDims()))
		}
	}

	sizes := slices.Concat(config.GetDims(), config.GetReshape().GetShape())
	isBadSize := func(size int64) bool { return size == 0 || size < tensor.Variable || size > math.MaxInt32 }
	switch {
	case s.name == "":
		faultf("it has no name")
	case specIndex(earlier, s.name) >= 0:
		faultf("there are two of that name")
	case dtypeErr != nil:
		faultf("it has no data_type")
	case s.dims.Rank() == 0:
		faultf("it has no dims: one value is dims: [1]")
	case max(s.dims.Rank(), s.inner.Rank()) >= tensor.MaxRank:
		faultf("the limit is %d axes", tensor.MaxRank-1)
	case slices.ContainsFunc(sizes, isBadSize):
		faultf("each size must be from 1 to %d, or -1 for any, but got %s", math.MaxInt32, formatShape(sizes))
	case s.inner.Rank() == 0 && m.maxBatch() == 0:
		faultf("an empty reshape needs a max_batch_size above 0")
	case !slices.Equal(fixedProducts(s.dims), fixedProducts(s.inner)):
		faultf("dims %s and reshape %s do not have the same elements", formatShape(s.dims.Shape), formatShape(s.inner.Shape))
	}
	return s
}

func typeOf(dtype tensor.DType, dims []int64) tensor.Type {
	t := tensor.TypeOf(dtype)
	for _, size := range dims {
		t.Shape = append(t.Shape, int(size))
	}
	return t
}

// fixedProducts returns the product of each run of fixed sizes between a type's variable axes.
func fixedProducts(t tensor.Type) []int {
	products := []int{1}
	for _, size := range t.Shape {
		if size == tensor.Variable {
			products = append(products, 1)
		} else {
			products[len(products)-1] *= size
		}
	}
	return products
}

// reshape changes a value from one type's shape to the other's. The variable axes keep their sizes, in order.
func reshape(value tensor.Tensor, from, to tensor.Type) (tensor.Tensor, error) {
	if value.Absent() || slices.Equal(from.Shape, to.Shape) {
		return value, nil
	}
	from.DType = tensor.Any
	if !from.Holds(value) {
		return value, fmt.Errorf("its reshape needs the shape %s, but got %s", formatShape(from.Shape), value)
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
