package record

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
	"github.com/tutti-gateway/tutti/tensor"
)

const metadataKey = "@Metadata"

// FromJSON reads Data JSON. The record shares no memory with text. Errors have the code dag.Invalid or dag.TooLarge.
func FromJSON(text []byte) (Record, error) {
	value, err := readJSON(text, new(budget), '{', "an object")
	r, ok := value.(Record)
	if err == nil && !ok {
		err = invalidf("expected a record, but got a lone %s: put it under a key", TypeOf(value))
	}
	return r, err
}

func readJSON(text []byte, b *budget, first jsontext.Kind, expected string) (any, error) {
	r := jsonReader{jsontext.NewDecoder(bytes.NewBuffer(textfile.TrimBOM(text))), b}
	if kind := r.PeekKind(); kind != first && kind != 0 {
		return nil, invalidf("the JSON is not %s", expected)
	}
	value, err := r.value(0)
	if err != nil {
		return nil, err
	}
	if _, err := r.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, invalidf("the JSON is not valid: there is more after its end")
	}
	return value, nil
}

type jsonReader struct {
	*jsontext.Decoder
	*budget
}

func syntaxError(err error) error { return invalidf("%w", tensorjson.SyntaxError(err)) }

func (r jsonReader) token() (jsontext.Token, error) {
	token, err := r.ReadToken()
	if err != nil {
		return token, syntaxError(err)
	}
	return token, nil
}

// value returns nil for null, which only a label or a probability may be.
func (r jsonReader) value(depth int) (any, error) {
	if err := r.spend(depth); err != nil {
		return nil, err
	}
	if r.PeekKind() == '0' {
		whole, fraction, isWhole, err := r.number()
		if isWhole {
			return whole, err
		}
		return fraction, err
	}
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case 't', 'f':
		return token.Bool(), nil
	case '[':
		return r.list(depth)
	case '{':
		return r.object(depth)
	}
	return nil, nil
}

func (r jsonReader) number() (whole int64, fraction float64, isWhole bool, err error) {
	text, err := r.ReadValue()
	if err != nil {
		return 0, 0, false, syntaxError(err)
	}
	isWhole = !bytes.ContainsAny(text, ".eE")
	if isWhole {
		whole, err = strconv.ParseInt(view(text), 10, 64)
		fraction = float64(whole)
	} else {
		fraction, err = strconv.ParseFloat(view(text), 64)
	}
	if err != nil {
		err = invalidf("the number %.40s does not fit in 64 bits", string(text))
	}
	return whole, fraction, isWhole, err
}

var errNull = invalidf("null is not a value: leave it out")

func (r jsonReader) list(depth int) (List, error) {
	if r.PeekKind() == '0' {
		return r.numbers()
	}
	var list List
	before := r.values
	for r.PeekKind() != ']' {
		item, err := r.value(depth + 1)
		switch {
		case err != nil:
			return list, err
		case item == nil:
			return list, errNull
		case list.of != 0 && TypeOf(item) != list.of:
			return list, invalidf("a list has both %s and %s", list.of, TypeOf(item))
		}
		list.of = TypeOf(item)
		list.items = append(list.items, item)
	}
	if numbers := rectangle(list); !numbers.Absent() {
		list = Nested(numbers)
		r.values = before
	}
	_, err := r.token()
	return list, err
}

// numbers reads the rest of a list of numbers. One fraction makes them all DOUBLE.
func (r jsonReader) numbers() (List, error) {
	var wholes []int64
	var fractions []float64
	for r.PeekKind() == '0' {
		whole, fraction, isWhole, err := r.number()
		switch {
		case err != nil:
			return List{}, err
		case isWhole && fractions == nil:
			wholes = append(wholes, whole)
		case fractions == nil:
			fractions = append(tensor.Vector(wholes).Float64s(), fraction)
		default:
			fractions = append(fractions, fraction)
		}
	}
	switch token, err := r.token(); {
	case err != nil:
		return List{}, err
	case token.Kind() != ']':
		return List{}, invalidf("a list has both numbers and something else")
	case fractions != nil:
		return ListOf(fractions...), nil
	}
	return ListOf(wholes...), nil
}

// rectangle joins lists of numbers that are all of one shape. It is absent for any others.
func rectangle(list List) tensor.Tensor {
	if list.of != ListType {
		return tensor.Tensor{}
	}
	rows := make([]tensor.Tensor, len(list.items))
	for i, item := range list.items {
		rows[i] = item.(List).numbers
		if rows[i].Absent() || rows[i].Rank() == tensor.MaxRank {
			return tensor.Tensor{}
		}
	}
	if slices.ContainsFunc(rows, func(row tensor.Tensor) bool { return row.DType() != rows[0].DType() }) {
		for i, row := range rows {
			rows[i] = tensor.New(row.Float64s(), row.Shape()...)
		}
	}
	whole, _ := tensor.Stack(rows...) // absent if they are ragged
	return whole
}

func (r jsonReader) object(depth int) (any, error) {
	var object Record
	for {
		token, err := r.token()
		switch {
		case err != nil:
			return nil, err
		case token.Kind() == '}':
			return r.typed(object)
		case len(object.fields) == maxKeys:
			return nil, errKeys
		}
		key := token.String()
		value, err := r.value(depth + 1)
		if err != nil {
			return nil, within(key, depth, err)
		}
		if !strings.EqualFold(key, metadataKey) {
			object.fields = append(object.fields, Field{key, value})
		} else if meta, ok := value.(Record); ok {
			object.meta = meta.fields
		} else {
			return nil, invalidf("%s must be a record", metadataKey)
		}
	}
}

// typed returns what an object stands for, which its reserved keys tell.
func (r jsonReader) typed(object Record) (any, error) {
	o := &reserved{Record: object}
	var value any
	for _, field := range object.fields {
		switch field.Key {
		case "@NDArrayType", "@NDArrayShape", "@NDArrayDataBase64":
			value = o.array(r.budget)
		case "@ImageData":
			if file := o.base64(field.Key); o.err == nil {
				value, o.err = r.image(file)
			}
		case "@BytesBase64", "@ByteBufferBase64":
			value = Bytes(view(o.base64(field.Key)))
		case "@BytesArray":
			value = o.bytes(field.Key)
		case "@cx", "@cy":
			value = Box{[4]float64{o.float("@cx"), o.float("@cy"), o.float("@w"), o.float("@h")}, true, o.label(), o.probability()}
		case "@x1", "@y1":
			value = Box{[4]float64{o.float("@x1"), o.float("@y1"), o.float("@x2"), o.float("@y2")}, false, o.label(), o.probability()}
		case "@Coords":
			value = Point{o.vector(field.Key, false).Float64s(), o.label(), o.probability()}
		default:
			continue
		}
		return value, o.err
	}
	if at := slices.IndexFunc(object.fields, func(field Field) bool { return field.Value == nil }); at >= 0 {
		return nil, within(object.fields[at].Key, 0, errNull)
	}
	return object, nil
}

// reserved reads the keys of an object that is not a record, and keeps the first error.
type reserved struct {
	Record
	err error
}

func (o *reserved) need(ok bool, key, what string) {
	if !ok && o.err == nil {
		o.err = invalidf("%s must be there, and be %s", key, what)
	}
}

func (o *reserved) text(key string) string {
	text, ok := o.Value(key).(string)
	o.need(ok, key, "a string")
	return text
}

func (o *reserved) base64(key string) []byte {
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(o.text(key), "=\r\n"))
	o.need(err == nil, key, "in base64")
	return data
}

func (o *reserved) float(key string) float64 {
	switch number := o.Value(key).(type) {
	case int64:
		return float64(number)
	case float64:
		return number
	}
	o.need(false, key, "a number")
	return 0
}

func (o *reserved) vector(key string, whole bool) tensor.Tensor {
	list, ok := o.Value(key).(List)
	if list.of == Int64Type || list.of == DoubleType && !whole {
		return list.numbers
	}
	o.need(ok && list.Len() == 0, key, map[bool]string{false: "a list of numbers", true: "a list of whole numbers"}[whole])
	return tensor.Vector([]int64{})
}

// spelling returns that of an optional key, which may have an @ before it, or an empty string.
func (o *reserved) spelling(key string) string {
	for _, key := range []string{key, "@" + key} {
		if o.Value(key) != nil {
			return key
		}
	}
	return ""
}

func (o *reserved) label() string {
	if key := o.spelling("label"); key != "" {
		return o.text(key)
	}
	return ""
}

func (o *reserved) probability() *float64 {
	if key := o.spelling("probability"); key != "" {
		return new(o.float(key))
	}
	return nil
}

func (o *reserved) bytes(key string) Bytes {
	var data []byte
	for _, n := range o.vector(key, true).Int64s() {
		o.need(n >= -128 && n <= 255, key, "a list of bytes")
		data = append(data, byte(n))
	}
	return Bytes(data)
}

func (o *reserved) array(b *budget) (t tensor.Tensor) {
	name := o.text("@NDArrayType")
	shape := o.vector("@NDArrayShape", true)
	raw := o.base64("@NDArrayDataBase64")
	switch element := slices.Index(elementNames, name); {
	case o.err != nil:
	case element < 0:
		o.err = invalidf("%s", suggest.Unknown("@NDArrayType", name, elementNames))
	default:
		t, o.err = b.newArray(element, shape.Int64s(), raw)
	}
	return t
}
