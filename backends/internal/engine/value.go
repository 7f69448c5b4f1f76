package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// dtypes is indexed by the element types of ONNX's TensorProto.
var dtypes = []tensor.DType{
	1: tensor.FP32, 2: tensor.Uint8, 3: tensor.Int8, 4: tensor.Uint16, 5: tensor.Int16, 6: tensor.Int32, 7: tensor.Int64,
	8: tensor.String, 9: tensor.Bool, 10: tensor.FP16, 11: tensor.FP64, 12: tensor.Uint32, 13: tensor.Uint64, 16: tensor.BF16,
}

// toValue lends a tensor's memory to ONNX Runtime, which only reads it.
func toValue(t tensor.Tensor) (ort.Value, error) {
	shape := make(ort.Shape, t.Rank())
	for axis := range shape {
		shape[axis] = int64(t.Dim(axis))
	}
	if t.Rank() == 0 {
		if create, ok := scalars[t.DType()]; ok {
			return create(t)
		}
		shape = ort.Shape{1} // the binding makes no scalar of text or half floats, and the runtime takes this for one
	}
	if t.DType().IsText() {
		return toStrings(shape, tensor.Values[string](t))
	}
	raw := t.Raw()
	if len(raw) == 0 {
		raw = make([]byte, 8) // the binding needs an address
	}
	return ort.NewCustomDataTensor(shape, raw, ort.TensorElementDataType(slices.Index(dtypes, t.DType())))
}

var scalars = map[tensor.DType]func(tensor.Tensor) (ort.Value, error){
	tensor.Bool: scalar[bool], tensor.FP32: scalar[float32], tensor.FP64: scalar[float64],
	tensor.Int8: scalar[int8], tensor.Int16: scalar[int16], tensor.Int32: scalar[int32], tensor.Int64: scalar[int64],
	tensor.Uint8: scalar[uint8], tensor.Uint16: scalar[uint16], tensor.Uint32: scalar[uint32], tensor.Uint64: scalar[uint64],
}

func scalar[T interface {
	tensor.Element
	ort.TensorData
}](t tensor.Tensor) (ort.Value, error) {
	return ort.NewScalar(tensor.Values[T](t)[0])
}

func toStrings(shape ort.Shape, texts []string) (ort.Value, error) {
	if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, "\x00") }) {
		return nil, dag.Errorf(dag.Invalid, "the text has a NUL character, at which ONNX Runtime would cut it")
	}
	value, err := ort.NewStringTensor(shape)
	if err != nil {
		return nil, err
	}
	if err := value.SetContents(texts); err != nil {
		destroy(value)
		return nil, err
	}
	return value, nil
}

// fromValue takes over the copy that the binding has made of an output.
func fromValue(value ort.Value) (flat tensor.Tensor, err error) {
	switch v := value.(type) {
	case *ort.Tensor[bool]:
		flat = tensor.Vector(v.GetData())
	case *ort.Tensor[uint8]:
		flat = tensor.Vector(v.GetData())
	case *ort.Tensor[uint16]:
		flat = tensor.Vector(v.GetData())
	case *ort.Tensor[uint32]:
		flat = tensor.Vector(v.GetData())
	case *ort.Tensor[uint64]:
		flat = tensor.Vector(v.GetData())
	case *ort.Tensor[int8]:
		flat = tensor.Vector(v.GetData())
	case *ort.Tensor[int16]:
		flat = tensor.Vector(v.GetData())
	case *ort.Tensor[int32]:
		flat = tensor.Vector(v.GetData())
	case *ort.Tensor[int64]:
		flat = tensor.Vector(v.GetData())
	case *ort.Tensor[float32]:
		flat = tensor.Vector(v.GetData())
	case *ort.Tensor[float64]:
		flat = tensor.Vector(v.GetData())
	case *ort.StringTensor:
		texts, err := v.GetContents()
		if err != nil {
			return flat, err
		}
		flat = tensor.Vector(texts)
	default:
		text, err := appendJSON(nil, value)
		return tensor.Scalar(string(text)).As(tensor.JSON), err
	}
	return flat.Reshape(toInts(value.GetShape())...)
}

// fromMaps makes a list of JSON objects of a sequence of maps.
func fromMaps(value ort.Value) (tensor.Tensor, error) {
	sequence, ok := value.(*ort.Sequence)
	if !ok {
		return tensor.Tensor{}, errors.New("it is not the sequence that the model declares")
	}
	items, err := sequence.GetValues()
	if err != nil {
		return tensor.Tensor{}, err
	}
	objects := make([]string, len(items))
	for i, item := range items {
		object, err := appendJSON(nil, item)
		if err != nil {
			return tensor.Tensor{}, err
		}
		objects[i] = string(object)
	}
	return tensor.Vector(objects).As(tensor.JSON), nil
}

func toInts(sizes []int64) []int {
	shape := make([]int, len(sizes))
	for axis, size := range sizes {
		shape[axis] = int(size)
	}
	return shape
}

// appendJSON writes a sequence or a map, such as the class probabilities of a scikit-learn model.
func appendJSON(dst []byte, value ort.Value) ([]byte, error) {
	switch v := value.(type) {
	case *ort.Sequence:
		items, err := v.GetValues()
		dst = append(dst, '[')
		for i := 0; i < len(items) && err == nil; i++ {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst, err = appendJSON(dst, items[i])
		}
		return append(dst, ']'), err
	case *ort.Map:
		return appendMap(dst, v)
	case *ort.CustomDataTensor:
		return nil, fmt.Errorf("it holds elements of type %s, which cannot be read from a sequence", ort.TensorElementDataType(v.DataType()))
	default:
		t, err := fromValue(value)
		return tensorjson.Append(dst, t), err
	}
}

func appendMap(dst []byte, m *ort.Map) ([]byte, error) {
	nativeKeys, nativeValues, err := m.GetKeysAndValues()
	if err != nil {
		return nil, err
	}
	keys, err := fromValue(nativeKeys)
	if err != nil {
		return nil, err
	}
	values, err := fromValue(nativeValues)
	if err != nil {
		return nil, err
	}
	dst = append(dst, '{')
	for i, key := range keys.Split() {
		if i > 0 {
			dst = append(dst, ',')
		}
		if key.DType().IsText() {
			dst = tensorjson.Append(dst, key)
		} else {
			dst = append(tensorjson.Append(append(dst, '"'), key), '"')
		}
		dst = tensorjson.Append(append(dst, ':'), values.Index(i))
	}
	return append(dst, '}'), nil
}
