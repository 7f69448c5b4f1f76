package record

import (
	"slices"

	"github.com/tutti-gateway/tutti/tensor"
)

// Konduit's element types, in the order of their numbers in protobuf.
var (
	elementNames = []string{
		"DOUBLE", "FLOAT", "FLOAT16", "BFLOAT16", "INT64", "INT32", "INT16", "INT8",
		"UINT64", "UINT32", "UINT16", "UINT8", "BOOL", "UTF8",
	}
	elementTypes = []tensor.DType{
		tensor.FP64, tensor.FP32, tensor.FP16, tensor.BF16, tensor.Int64, tensor.Int32, tensor.Int16, tensor.Int8,
		tensor.Uint64, tensor.Uint32, tensor.Uint16, tensor.Uint8, tensor.Bool, tensor.String,
	}
)

// ElementNames returns the types of the arrays that can be read, which are all but UTF8.
func ElementNames() []string { return slices.Clone(elementNames[:len(elementNames)-1]) }

// ElementType returns the type that one of ElementNames stands for.
func ElementType(name string) tensor.DType { return elementTypes[slices.Index(elementNames, name)] }

// newArray checks an array that a caller has sent. The element is an index into elementTypes.
// The array takes over the memory of raw, which is little-endian, as is every machine that tutti runs on.
func (b *budget) newArray(element int, sizes []int64, raw []byte) (tensor.Tensor, error) {
	dtype := elementTypes[element]
	if dtype.IsText() {
		return tensor.Tensor{}, invalidf("an array of type UTF8 cannot be read: send a list of strings")
	}
	if len(sizes) > tensor.MaxRank {
		return tensor.Tensor{}, invalidf("an array has %d axes, and the limit is %d", len(sizes), tensor.MaxRank)
	}

	shape := make([]int, len(sizes))
	for i, size := range sizes {
		shape[i] = int(size)
	}
	if err := b.countEmptyRows(shape); err != nil {
		return tensor.Tensor{}, err
	}

	if dtype == tensor.Bool && slices.ContainsFunc(raw, func(b byte) bool { return b > 1 }) {
		return tensor.Tensor{}, invalidf("an array of type BOOL has a byte that is neither 0 nor 1")
	}
	t, err := tensor.Adopt(dtype, raw, shape...)
	if err != nil {
		return t, invalidf("%d bytes are not an array of type %s and shape %v", len(raw), elementNames[element], shape)
	}
	return t, nil
}

// textList returns an array of text as nested lists, or as one value if it has no axes. Writers send that in the
// array's place, because only ND4J knows how to lay out its bytes.
func textList(t tensor.Tensor) any {
	switch {
	case t.Rank() == 0 && t.DType() == tensor.Bytes:
		return Bytes(tensor.Values[string](t)[0])
	case t.Rank() == 0:
		return tensor.Values[string](t)[0]
	}
	items := make([]any, t.Dim(0))
	for i := range items {
		items[i] = textList(t.Index(i))
	}
	return ListOf(items...)
}
