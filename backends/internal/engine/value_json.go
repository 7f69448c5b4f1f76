package engine

import (
	"errors"
	"fmt"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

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

// appendJSON writes a sequence or a map, such as the class probabilities of a scikit-learn model.
func appendJSON(dst []byte, value ort.Value) ([]byte, error) {
	switch v := value.(type) {
	case *ort.Sequence:
		return appendSequence(dst, v)
	case *ort.Map:
		return appendMap(dst, v)
	case *ort.CustomDataTensor:
		typ := ort.TensorElementDataType(v.DataType())
		return nil, fmt.Errorf("it holds elements of type %s, which cannot be read from a sequence", typ)
	default:
		t, err := fromValue(value)
		return tensorjson.Append(dst, t), err
	}
}

func appendSequence(dst []byte, sequence *ort.Sequence) ([]byte, error) {
	items, err := sequence.GetValues()
	if err != nil {
		return nil, err
	}
	dst = append(dst, '[')
	for i, item := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst, err = appendJSON(dst, item)
		if err != nil {
			return nil, err
		}
	}
	return append(dst, ']'), nil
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
