package arrays

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// CastKind is the step kind cast.
var CastKind = dag.Kind{
	Name: "cast",
	Doc: "Converts the elements of `input`, and gives `output` of the same shape. A float is cut toward zero to make " +
		"an integer, and any number but 0 is true. Text is read as a decimal number, or as true or false. " +
		"A value that the new type has no room for fails the row, and so do bytes that are not UTF-8 for a string.",
	New: func() dag.Config { return &cast{} },
}

type cast struct {
	To     string `key:"to,required" enum:"bool,uint8,uint16,uint32,uint64,int8,int16,int32,int64,fp16,bf16,fp32,fp64,string,bytes" doc:"The new element type."`
	Base64 bool   `key:"base64" doc:"Between string and bytes: the string is the bytes in base64, not in UTF-8."`

	to tensor.DType
}

func (c *cast) Check(context.Context, *dag.Site) (_ dag.Signature, err error) {
	c.to, err = tensor.ParseDType(c.To)
	return unaryStep("base64", c.outputType, c.apply), err
}

func (c *cast) outputType(t tensor.Type) (tensor.Type, error) {
	textToText := t.DType.IsText() && c.to.IsText()
	if c.Base64 && !textToText {
		return t, fmt.Errorf("it goes between string and bytes, but this cast is from %s to %s", t.DType, c.to)
	}
	t.DType = c.to
	return t, nil
}

func (c *cast) apply(req *dag.Request, t tensor.Tensor) (tensor.Tensor, error) {
	if err := req.Charge(c.cost(t)); err != nil {
		return t, err
	}
	switch from := t.DType(); {
	case !from.IsText() && !c.to.IsText():
		return t.Cast(c.to)
	case !from.IsText():
		return formatNumbers(t).As(c.to), nil
	case c.to.IsText():
		texts, err := convertTexts(t, c.to, c.recode)
		if err != nil {
			return texts, err
		}
		return texts.As(c.to), nil
	}
	parsed, err := c.parse(t)
	if err != nil {
		return parsed, err
	}
	return parsed.Cast(c.to)
}

// cost returns about the bytes that a cast takes. Numbers are converted by way of 64 bits.
func (c *cast) cost(t tensor.Tensor) int {
	const wide, numberAsText = 8, 48
	switch from := t.DType(); {
	case from == c.to:
		return 0
	case !c.to.IsText():
		return t.Len() * (wide + c.to.Size())
	case from.IsText():
		return 2 * t.Footprint()
	default:
		return t.Len() * numberAsText
	}
}

// formatNumbers returns each element of a tensor of numbers or bools as the text that JSON has for it.
func formatNumbers(t tensor.Tensor) tensor.Tensor {
	texts := make([]string, t.Len())
	flat, _ := t.Reshape(t.Len()) // always fits
	for i := range texts {
		texts[i] = strings.Trim(string(tensorjson.Append(nil, flat.Index(i))), `"`) // NaN comes in quotes
	}
	return tensor.New(texts, t.Shape()...)
}

var (
	errNotBase64 = errors.New("it is not base64")
	errNotUTF8   = errors.New("it is not UTF-8")
)

// recode converts one element between string and bytes.
func (c *cast) recode(text string) (string, error) {
	switch {
	case c.Base64 && c.to == tensor.String:
		return base64.StdEncoding.EncodeToString([]byte(text)), nil
	case c.Base64:
		data, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return "", errNotBase64
		}
		return string(data), nil
	case c.to == tensor.String && !utf8.ValidString(text):
		return "", errNotUTF8
	}
	return text, nil
}

// parse reads text as the widest type of the target's family.
func (c *cast) parse(t tensor.Tensor) (tensor.Tensor, error) {
	trim := strings.TrimSpace
	switch {
	case c.to == tensor.Bool:
		return convertTexts(t, c.to, func(text string) (bool, error) { return strconv.ParseBool(trim(text)) })
	case c.to == tensor.Uint64:
		return convertTexts(t, c.to, func(text string) (uint64, error) { return strconv.ParseUint(trim(text), 10, 64) })
	case c.to.IsInteger():
		return convertTexts(t, c.to, func(text string) (int64, error) { return strconv.ParseInt(trim(text), 10, 64) })
	default:
		return convertTexts(t, c.to, func(text string) (float64, error) {
			return strconv.ParseFloat(trim(text), max(32, 8*c.to.Size()))
		})
	}
}

// convertTexts returns read of each element of a tensor of text. The type to is only for the error message.
func convertTexts[T tensor.Element](t tensor.Tensor, to tensor.DType, read func(string) (T, error)) (_ tensor.Tensor, err error) {
	values := make([]T, t.Len())
	for i, text := range tensor.Values[string](t) {
		values[i], err = read(text)
		if err != nil {
			if numErr, ok := errors.AsType[*strconv.NumError](err); ok {
				err = numErr.Err // without the text, which is the caller's data
			}
			return tensor.Tensor{}, fmt.Errorf("element %d cannot be read as %s: %w", i, to, err)
		}
	}
	return tensor.New(values, t.Shape()...), nil
}
