package record

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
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

// readJSON reads the one value in text, which must begin with the token first. Errors call such a value expected.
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

// value reads the next value. It returns nil for null, which only a label or a probability may be.
func (r jsonReader) value(depth int) (any, error) {
	if err := r.countValue(depth); err != nil {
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

// number reads a number. The fraction is set for a whole number too.
func (r jsonReader) number() (whole int64, fraction float64, isWhole bool, err error) {
	text, err := r.ReadValue()
	if err != nil {
		return 0, 0, false, syntaxError(err)
	}
	isWhole = !bytes.ContainsAny(text, ".eE")
	if isWhole {
		whole, err = strconv.ParseInt(asString(text), 10, 64)
		fraction = float64(whole)
	} else {
		fraction, err = strconv.ParseFloat(asString(text), 64)
	}
	if err != nil {
		err = invalidf("the number %.40s does not fit in 64 bits", string(text))
	}
	return whole, fraction, isWhole, err
}

var errNull = invalidf("null is not a value: leave it out")

// list reads the rest of a list, after its bracket.
func (r jsonReader) list(depth int) (List, error) {
	if r.PeekKind() == '0' {
		return r.numbers()
	}

	var list List
	valuesBefore := r.values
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
		r.values = valuesBefore // a rectangle counts as one value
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

	token, err := r.token()
	switch {
	case err != nil:
		return List{}, err
	case token.Kind() != ']':
		return List{}, invalidf("a list has both numbers and something else")
	case fractions != nil:
		return ListOf(fractions...), nil
	}
	return ListOf(wholes...), nil
}

// rectangle joins lists of numbers that are all of one shape. The tensor is absent for any other list.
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

// object reads the rest of an object, after its brace.
func (r jsonReader) object(depth int) (any, error) {
	var object Record
	for {
		token, err := r.token()
		switch {
		case err != nil:
			return nil, err
		case token.Kind() == '}':
			return r.objectValue(object)
		case len(object.fields) == maxKeys:
			return nil, errKeys
		}

		key := token.String()
		value, err := r.value(depth + 1)
		if err != nil {
			return nil, inOuterKey(key, depth, err)
		}
		if !strings.EqualFold(key, metadataKey) {
			object.fields = append(object.fields, Field{key, value})
			continue
		}
		meta, ok := value.(Record)
		if !ok {
			return nil, invalidf("%s must be a record", metadataKey)
		}
		object.meta = meta.fields
	}
}
