package engine

import (
	"slices"
	"strings"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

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
	return ort.NewCustomDataTensor(shape, raw, ort.TensorElementDataType(onnxir.TypeOf(t.DType())))
}

// scalars make a value with no axes, for the types of which the binding can.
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

func toInts(sizes []int64) []int {
	shape := make([]int, len(sizes))
	for axis, size := range sizes {
		shape[axis] = int(size)
	}
	return shape
}
