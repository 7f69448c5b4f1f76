package v2codec

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// ConfigDatatype returns an element type as a model's configuration spells it.
func ConfigDatatype(dtype tensor.DType) pb.DataType {
	if dtype.IsText() {
		return pb.DataType_TYPE_STRING
	}
	return pb.DataType(pb.DataType_value["TYPE_"+kserve.Datatype(dtype)])
}

// ParseConfigDatatype undoes ConfigDatatype.
func ParseConfigDatatype(datatype pb.DataType) (tensor.DType, error) {
	if datatype == pb.DataType_TYPE_STRING {
		return tensor.Bytes, nil
	}
	return kserve.ParseDatatype(strings.TrimPrefix(datatype.String(), "TYPE_"))
}

// Describe returns a tensor's entry in a model's metadata. The type includes any batch axis.
func Describe(name string, t tensor.Type) *pb.ModelMetadataResponse_TensorMetadata {
	return &pb.ModelMetadataResponse_TensorMetadata{Name: name, Datatype: kserve.Datatype(t.DType), Shape: convert[int, int64](t.Shape)}
}

// TypeOf undoes Describe.
func TypeOf(entry *pb.ModelMetadataResponse_TensorMetadata) (tensor.Type, error) {
	dtype, err := kserve.ParseDatatype(entry.GetDatatype())
	if err == nil {
		_, err = countShape(entry.GetShape(), tensor.Variable)
	}
	if err != nil {
		return tensor.Type{}, inReply(within("tensor", entry.GetName(), err))
	}
	return tensor.TypeOf(dtype, convert[int64, int](entry.GetShape())...), nil
}

// Text relabels BYTES as tensor.String, if every element is valid UTF-8.
func Text(t tensor.Tensor) (tensor.Tensor, error) {
	if !t.DType().IsText() {
		return tensor.Tensor{}, invalidf("expected BYTES, but got %s", t)
	}
	if i := firstNotText(t); i >= 0 {
		return tensor.Tensor{}, invalidf("element %d is not valid UTF-8", i)
	}
	return t.As(tensor.String), nil
}

func firstNotText(t tensor.Tensor) int {
	if !t.DType().IsText() {
		return -1
	}
	return slices.IndexFunc(tensor.Values[string](t), func(s string) bool { return !utf8.ValidString(s) })
}

// A layout is the type and shape that a message claims for a tensor, known to be sane but not yet to match any data.
type layout struct {
	tensor.Type
	count int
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
	return layout{tensor.TypeOf(dtype, convert[int64, int](shape)...), count}, nil
}

func countShape(shape []int64, least int64) (int, error) {
	if len(shape) > tensor.MaxRank {
		return 0, invalidf("the shape has more axes than the limit of %d", tensor.MaxRank)
	}
	span := int64(1)
	for _, size := range shape {
		if size < least {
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

// Raw returns the form that t has in the binary extension, in gRPC's raw contents and in shared memory. Numbers lie
// as in memory, and are not copied. Each element of BYTES follows its length, of four bytes.
func Raw(t tensor.Tensor) []byte {
	if !t.DType().IsText() {
		return t.Raw()
	}
	raw := make([]byte, 0, kserve.RawSize(t))
	for _, text := range tensor.Values[string](t) {
		raw = append(binary.LittleEndian.AppendUint32(raw, uint32(len(text))), text...)
	}
	return raw
}

// ParseRaw undoes Raw. The tensor shares the memory of raw, which must not change afterwards.
func ParseRaw(t tensor.Type, raw []byte) (tensor.Tensor, error) {
	l, err := newLayout(kserve.Datatype(t.DType), convert[int, int64](t.Shape))
	if err != nil {
		return tensor.Tensor{}, err
	}
	return l.fromRaw(raw, newBudget(math.MaxInt))
}

func (l layout) fromRaw(raw []byte, b *budget) (tensor.Tensor, error) {
	if l.DType.IsText() {
		return l.fromPrefixed(raw, b)
	}
	if want := l.count * l.DType.Size(); want != len(raw) {
		return tensor.Tensor{}, invalidf("%s of shape %v takes %d bytes, but the data has %d", kserve.Datatype(l.DType), l.Shape, want, len(raw))
	}
	if l.DType == tensor.Bool {
		if i := slices.IndexFunc(raw, func(b byte) bool { return b > 1 }); i >= 0 {
			return tensor.Tensor{}, invalidf("element %d of BOOL is neither 0 nor 1", i)
		}
	}
	return tensor.Adopt(l.DType, raw, l.Shape...)
}

func (l layout) fromPrefixed(raw []byte, b *budget) (tensor.Tensor, error) {
	count := 0
	for rest := raw; len(rest) > 0; count++ {
		if len(rest) < 4 {
			return tensor.Tensor{}, invalidf("the data ends inside the 4-byte length of element %d", count)
		}
		size := binary.LittleEndian.Uint32(rest)
		rest = rest[4:]
		if uint64(size) > uint64(len(rest)) {
			return tensor.Tensor{}, invalidf("the 4-byte length of element %d is more than the %d bytes that remain", count, len(rest))
		}
		rest = rest[size:]
	}
	if count != l.count {
		return tensor.Tensor{}, l.mismatch(count)
	}
	if err := b.spend(l.DType, count); err != nil {
		return tensor.Tensor{}, err
	}
	texts := make([]string, count)
	for i := range texts {
		end := 4 + int(binary.LittleEndian.Uint32(raw))
		texts[i] = view(raw[4:end])
		raw = raw[end:]
	}
	return tensor.New(texts, l.Shape...).As(tensor.Bytes), nil
}

// announced returns the type that a tensor is announced with.
func announced(t kserve.Tensor) (tensor.Type, error) {
	if t.Value.Absent() == (t.Shared == nil) {
		return tensor.Type{}, invalidf("it needs either a value or a span of shared memory")
	}
	if t.Shared == nil {
		return t.Value.Type(), nil
	}
	_, err := newLayout(kserve.Datatype(t.Shared.Type.DType), convert[int, int64](t.Shared.Type.Shape))
	return t.Shared.Type, err
}

// inShared returns an output that the server says it wrote to the span that it was given.
func (l layout) inShared(name string, p kserve.Parameters, span kserve.Shared) (kserve.Tensor, error) {
	if least := l.count * l.DType.Size(); least > span.Size || l.DType.IsText() && 4*l.count > span.Size {
		return kserve.Tensor{}, invalidf("%s does not fit the %d bytes of shared memory that it was given", l.Type, span.Size)
	}
	drop(&p, keyRegion, keyRegionOffset, keyRegionSize)
	span.Type = l.Type
	return kserve.Tensor{Name: name, Parameters: p, Shared: &span}, nil
}

// view returns bytes that will not change as a string.
func view(b []byte) string {
	if len(b) == 0 {
		return ""
	}
	return unsafe.String(&b[0], len(b))
}

type integer interface {
	int | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

func convert[From, To integer](values []From) []To {
	out := make([]To, len(values))
	for i, v := range values {
		out[i] = To(v)
	}
	return out
}
