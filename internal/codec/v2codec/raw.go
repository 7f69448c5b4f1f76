package v2codec

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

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
	l, err := newLayout(kserve.Datatype(t.DType), convertShape[int, int64](t.Shape))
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
		return tensor.Tensor{}, invalidf("%s of shape %v takes %d bytes, but the data has %d",
			kserve.Datatype(l.DType), l.Shape, want, len(raw))
	}
	if l.DType == tensor.Bool {
		if i := slices.IndexFunc(raw, func(b byte) bool { return b > 1 }); i >= 0 {
			return tensor.Tensor{}, invalidf("element %d of BOOL is neither 0 nor 1", i)
		}
	}
	return tensor.Adopt(l.DType, raw, l.Shape...)
}

// fromPrefixed decodes BYTES. It checks all the lengths before it allocates.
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
		texts[i] = unsafeString(raw[4:end])
		raw = raw[end:]
	}
	return tensor.New(texts, l.Shape...).As(tensor.Bytes), nil
}
