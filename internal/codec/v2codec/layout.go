package v2codec

import (
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// A layout is the type and shape that a message claims for a tensor, known to be sane but not yet to match any data.
type layout struct {
	tensor.Type
	count int // of the elements
}

func newLayout(datatype string, shape []int64) (layout, error) {
	dtype, err := kserve.ParseDatatype(datatype)
	if err != nil {
		return layout{}, err
	}
	count, err := countShape(shape, 0)
	if err != nil {
		return layout{}, err
	}
	return layout{Type: tensor.TypeOf(dtype, convertShape[int64, int](shape)...), count: count}, nil
}

// countShape returns the elements of a shape whose sizes are at least minSize. The count leaves room to be multiplied by
// the size of any element.
func countShape(shape []int64, minSize int64) (int, error) {
	if len(shape) > tensor.MaxRank {
		return 0, invalidf("the shape has more axes than the limit of %d", tensor.MaxRank)
	}
	span := int64(1)
	for _, size := range shape {
		if size < minSize {
			return 0, invalidf("shape %v has a negative size", shape)
		}
		if size > math.MaxInt/16/span {
			return 0, invalidf("shape %v overflows", shape)
		}
		span *= max(size, 1)
	}
	if !slices.Contains(shape, 0) {
		return int(span), nil
	}
	if span > maxEmptySpan {
		return 0, invalidf("shape %v has no elements, so its other sizes may multiply to %d at most", shape, maxEmptySpan)
	}
	return 0, nil
}

func (l layout) mismatch(got int) error {
	return invalidf("shape %v takes %d elements, but the data has %d", l.Shape, l.count, got)
}

// wireTypeOf returns the type that a message gives for a tensor, whether it has a value or lies in shared memory.
func wireTypeOf(t kserve.Tensor) (tensor.Type, error) {
	if t.Value.Absent() == (t.Shared == nil) {
		return tensor.Type{}, invalidf("it needs either a value or a span of shared memory")
	}
	if t.Shared == nil {
		return t.Value.Type(), nil
	}
	_, err := newLayout(kserve.Datatype(t.Shared.Type.DType), convertShape[int, int64](t.Shared.Type.Shape))
	return t.Shared.Type, err
}

// inShared returns an output that the server says it wrote to the span that it was given.
func (l layout) inShared(name string, p kserve.Parameters, span kserve.Shared) (kserve.Tensor, error) {
	minBytes := l.count * l.DType.Size()
	if l.DType.IsText() {
		minBytes = 4 * l.count // the lengths
	}
	if minBytes > span.Size {
		return kserve.Tensor{}, invalidf("%s does not fit the %d bytes of shared memory that it was given", l.Type, span.Size)
	}
	dropParameters(&p, keyRegion, keyRegionOffset, keyRegionSize)
	span.Type = l.Type
	return kserve.Tensor{Name: name, Parameters: p, Shared: &span}, nil
}

// convertShape returns a shape in another integer type.
func convertShape[From, To int | int64](shape []From) []To {
	converted := make([]To, len(shape))
	for i, size := range shape {
		converted[i] = To(size)
	}
	return converted
}
