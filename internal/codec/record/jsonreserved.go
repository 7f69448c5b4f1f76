package record

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// objectValue returns the value that a JSON object stands for. The object's first reserved key, such as @Coords,
// tells the type. An object with none is a record.
func (b *budget) objectValue(object Record) (any, error) {
	o := &reservedKeys{Record: object}
	for _, field := range object.fields {
		var value any
		switch field.Key {
		case "@NDArrayType", "@NDArrayShape", "@NDArrayDataBase64":
			return o.array(b)
		case "@ImageData":
			return o.image(b)
		case "@BytesBase64", "@ByteBufferBase64":
			value = Bytes(asString(o.base64(field.Key)))
		case "@BytesArray":
			value = o.bytes(field.Key)
		case "@cx", "@cy":
			value = o.box([4]string{"@cx", "@cy", "@w", "@h"}, true)
		case "@x1", "@y1":
			value = o.box([4]string{"@x1", "@y1", "@x2", "@y2"}, false)
		case "@Coords":
			value = Point{Coords: o.numbers(field.Key), Label: o.label(), Probability: o.probability()}
		default:
			continue
		}
		return value, o.err
	}

	for _, field := range object.fields {
		if field.Value == nil {
			return nil, inKey(field.Key, errNull)
		}
	}
	return object, nil
}

// reservedKeys reads the keys of an object that is not a record, and keeps the first error.
type reservedKeys struct {
	Record
	err error
}

func (o *reservedKeys) require(ok bool, key, what string) {
	if !ok && o.err == nil {
		o.err = invalidf("%s must be there, and be %s", key, what)
	}
}

func (o *reservedKeys) text(key string) string {
	text, ok := o.Value(key).(string)
	o.require(ok, key, "a string")
	return text
}

func (o *reservedKeys) base64(key string) []byte {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(o.text(key), "=\r\n"))
	o.require(err == nil, key, "in base64")
	return data
}

func (o *reservedKeys) float(key string) float64 {
	switch number := o.Value(key).(type) {
	case int64:
		return float64(number)
	case float64:
		return number
	}
	o.require(false, key, "a number")
	return 0
}

func (o *reservedKeys) numbers(key string) []float64 {
	list, ok := o.Value(key).(List)
	if list.of == Int64Type || list.of == DoubleType {
		return list.numbers.Float64s()
	}
	o.require(ok && list.Len() == 0, key, "a list of numbers")
	return nil
}

func (o *reservedKeys) wholeNumbers(key string) []int64 {
	list, ok := o.Value(key).(List)
	if list.of == Int64Type {
		return list.numbers.Int64s()
	}
	o.require(ok && list.Len() == 0, key, "a list of whole numbers")
	return nil
}

// spelling returns an optional key as the object has it, with or without an @ before it, or else an empty string.
func (o *reservedKeys) spelling(key string) string {
	for _, key := range []string{key, "@" + key} {
		if o.Value(key) != nil {
			return key
		}
	}
	return ""
}

func (o *reservedKeys) label() string {
	if key := o.spelling("label"); key != "" {
		return o.text(key)
	}
	return ""
}

func (o *reservedKeys) probability() *float64 {
	if key := o.spelling("probability"); key != "" {
		return new(o.float(key))
	}
	return nil
}

func (o *reservedKeys) bytes(key string) Bytes {
	var data []byte
	for _, n := range o.wholeNumbers(key) {
		o.require(n >= -128 && n <= 255, key, "a list of bytes")
		data = append(data, byte(n))
	}
	return Bytes(data)
}

func (o *reservedKeys) box(coordKeys [4]string, centred bool) Box {
	var coords [4]float64
	for i, key := range coordKeys {
		coords[i] = o.float(key)
	}
	return Box{Coords: coords, Centred: centred, Label: o.label(), Probability: o.probability()}
}

func (o *reservedKeys) image(b *budget) (Image, error) {
	file := o.base64("@ImageData")
	if o.err != nil {
		return Image{}, o.err
	}
	return b.newImage(file)
}

func (o *reservedKeys) array(b *budget) (tensor.Tensor, error) {
	name := o.text("@NDArrayType")
	shape := o.wholeNumbers("@NDArrayShape")
	raw := o.base64("@NDArrayDataBase64")
	if o.err != nil {
		return tensor.Tensor{}, o.err
	}
	element := slices.Index(elementNames, name)
	if element < 0 {
		return tensor.Tensor{}, invalidf("%s", suggest.Unknown("@NDArrayType", name, elementNames))
	}
	return b.newArray(element, shape, raw)
}
