package tensorjson

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/tensor"
)

// elements collects scalars in the widest Go type of their family.
type elements struct {
	dtype   tensor.DType
	literal bool // see ParseLiteral

	// blocks holds the earlier numbers, already narrowed to dtype, so that a long list of int8 never takes the memory
	// of int64.
	blocks []tensor.Tensor

	// The current block is in one of these.
	texts  []string
	floats []float64
	ints   []int64
	uints  []uint64
	bools  []bool
}

var specialFloats = map[string]float64{`"NaN"`: math.NaN(), `"Infinity"`: math.Inf(1), `"-Infinity"`: math.Inf(-1)}

// blockLength is how many numbers are collected before they are narrowed.
const blockLength = 1 << 14

func (e *elements) add(value jsontext.Value) error {
	if e.literal {
		value = requote(value, e.dtype)
	}
	if len(e.floats)+len(e.ints) == blockLength {
		block, err := e.narrowBlock()
		if err != nil {
			return err
		}
		e.blocks = append(e.blocks, block)
		e.floats = nil
		e.ints = nil
	}

	kind := value.Kind()
	isBool := kind == 't' || kind == 'f'
	switch {
	case e.dtype == tensor.JSON:
		compact := value.Clone()
		err := compact.Compact()
		e.texts = append(e.texts, string(compact))
		return err
	case kind == '"' && e.dtype == tensor.String:
		text, err := unquote(value)
		e.texts = append(e.texts, text)
		return err
	case kind == '{' && e.dtype == tensor.Bytes:
		return e.addBytes(value)
	case isBool && e.dtype == tensor.Bool:
		e.bools = append(e.bools, kind == 't')
		return nil
	case kind == '0' && e.dtype.IsInteger():
		return e.addInteger(value)
	case kind == '0' && e.dtype.IsFloat():
		f, err := strconv.ParseFloat(string(value), max(32, 8*e.dtype.Size()))
		if err != nil {
			return errors.New("got a number out of its range")
		}
		e.floats = append(e.floats, f)
		return nil
	case e.dtype == tensor.Bytes:
		return fmt.Errorf(`got %s: write bytes as {"b64": "..."}`, Describe(value))
	}
	if f, ok := specialFloats[string(value)]; ok && e.dtype.IsFloat() {
		e.floats = append(e.floats, f)
		return nil
	}
	return fmt.Errorf("got %s", Describe(value))
}

// unquote returns the text of a JSON string.
func unquote(value jsontext.Value) (string, error) {
	if bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1]), nil
	}
	text, err := jsontext.AppendUnquote(make([]byte, 0, len(value)), value)
	return unsafe.String(unsafe.SliceData(text), len(text)), err // nothing else has these bytes
}

func (e *elements) addBytes(value jsontext.Value) error {
	var object struct {
		B64 *string `json:"b64"`
	}
	if json.Unmarshal(value, &object, json.RejectUnknownMembers(true)) != nil || object.B64 == nil {
		return errors.New(`got an object other than {"b64": "..."}`)
	}
	data, err := base64.StdEncoding.DecodeString(*object.B64)
	if err != nil {
		return fmt.Errorf("got %w", err)
	}
	e.texts = append(e.texts, string(data))
	return nil
}

func (e *elements) addInteger(value jsontext.Value) (err error) {
	if whole, fraction, ok := bytes.Cut(value, []byte(".")); ok && len(bytes.Trim(fraction, "0")) == 0 {
		value = whole // 3.0, as data frames write whole numbers
	}
	if e.dtype == tensor.Uint64 {
		var n uint64
		n, err = strconv.ParseUint(string(value), 10, 64)
		e.uints = append(e.uints, n)
	} else {
		var n int64
		n, err = strconv.ParseInt(string(value), 10, 64)
		e.ints = append(e.ints, n)
	}
	if err != nil {
		return errors.New("got a number that is not a whole one in its range")
	}
	return nil
}

// requote puts a number or a boolean in quotes, or takes it out of them, as its type needs.
func requote(value jsontext.Value, dtype tensor.DType) jsontext.Value {
	isPlain := func(v jsontext.Value) bool { return v.Kind() == '0' || v.Kind() == 't' || v.Kind() == 'f' }
	switch {
	case dtype == tensor.String && isPlain(value):
		return AppendString(nil, string(value))
	case !dtype.IsText() && value.Kind() == '"':
		if inner := bytes.TrimSpace(value[1 : len(value)-1]); jsontext.Value(inner).IsValid() && isPlain(inner) {
			return inner
		}
	}
	return value
}

// tensor returns all the elements as a vector of e.dtype.
func (e *elements) tensor() (tensor.Tensor, error) {
	last, err := e.narrowBlock()
	if err != nil || e.blocks == nil {
		return last, err
	}
	return tensor.Concat(0, append(e.blocks, last)...)
}

// narrowBlock returns the current block as a vector of e.dtype.
func (e *elements) narrowBlock() (tensor.Tensor, error) {
	switch {
	case e.dtype.IsText():
		return tensor.Vector(e.texts).As(e.dtype), nil
	case e.dtype.IsFloat():
		return e.cast(tensor.Vector(e.floats))
	case e.dtype == tensor.Bool:
		return tensor.Vector(e.bools), nil
	case e.dtype == tensor.Uint64:
		return tensor.Vector(e.uints), nil
	default:
		return e.cast(tensor.Vector(e.ints))
	}
}

// cast narrows the current block. The index in its error counts from the start of the first block.
func (e *elements) cast(block tensor.Tensor) (tensor.Tensor, error) {
	narrow, err := block.Cast(e.dtype)
	for i := 0; err != nil && i < block.Len(); i++ {
		if _, castErr := block.Index(i).Cast(e.dtype); castErr != nil {
			return narrow, fmt.Errorf("element %d is out of the range of %s", len(e.blocks)*blockLength+i, e.dtype)
		}
	}
	return narrow, err
}
