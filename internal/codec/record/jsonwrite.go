package record

import (
	"bytes"
	"context"
	"encoding/base64"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// AppendJSON writes the record as Data JSON. Writing fails only on an image that must be decoded and cannot be.
func (r Record) AppendJSON(ctx context.Context, dst []byte) ([]byte, error) {
	w := jsonWriter{ctx: ctx, out: dst}
	w.value(r)
	return w.out, w.err
}

// jsonWriter appends to out, and keeps the first error.
type jsonWriter struct {
	ctx context.Context
	out []byte
	err error
}

func (w *jsonWriter) put(text string) { w.out = append(w.out, text...) }

// comma separates item i from the item before it.
func (w *jsonWriter) comma(i int) {
	if i > 0 {
		w.put(",")
	}
}

// endWithBase64 writes the prefix, which opens a string, then the data, and closes the string and its object.
func (w *jsonWriter) endWithBase64(prefix string, data []byte) {
	w.put(prefix)
	w.out = base64.StdEncoding.AppendEncode(w.out, data)
	w.put(`"}`)
}

func (w *jsonWriter) value(value any) {
	switch v := value.(type) {
	case string:
		w.out = tensorjson.AppendString(w.out, v)
	case bool:
		w.out = strconv.AppendBool(w.out, v)
	case int64:
		w.out = strconv.AppendInt(w.out, v, 10)
	case float64:
		start := len(w.out)
		w.out = tensorjson.Append(w.out, tensor.Scalar(v))
		if !bytes.ContainsAny(w.out[start:], `.e"`) {
			w.put(".0") // or it would be read as INT64
		}
	case Bytes:
		w.endWithBase64(`{"@BytesBase64":"`, asBytes(string(v)))
	case tensor.Tensor:
		w.array(v)
	case Image:
		var file []byte
		if w.err == nil {
			file, w.err = v.PNG(w.ctx)
		}
		w.endWithBase64(`{"@ImageFormat":"PNG","@ImageData":"`, file)
	case Box:
		c := v.Coords
		if v.Centred {
			w.labelled(v.Label, v.Probability, Field{"@cx", c[0]}, Field{"@cy", c[1]}, Field{"@h", c[3]}, Field{"@w", c[2]})
		} else {
			w.labelled(v.Label, v.Probability, Field{"@x1", c[0]}, Field{"@x2", c[2]}, Field{"@y1", c[1]}, Field{"@y2", c[3]})
		}
	case Point:
		w.labelled(v.Label, v.Probability, Field{"@Coords", ListOf(v.Coords...)})
	case List:
		w.put("[")
		for i := range v.Len() {
			w.comma(i)
			w.value(v.At(i))
		}
		w.put("]")
	case Record:
		fields := v.Fields()
		if len(v.meta) > 0 {
			fields = append(fields, Field{metadataKey, v.Metadata()})
		}
		w.object(fields)
	}
}

func (w *jsonWriter) object(fields []Field) {
	w.put("{")
	for i, field := range fields {
		w.comma(i)
		w.value(field.Key)
		w.put(":")
		w.value(field.Value)
	}
	w.put("}")
}

// labelled writes a box or a point.
func (w *jsonWriter) labelled(label string, probability *float64, fields ...Field) {
	if label != "" {
		fields = append(fields, Field{"label", label})
	}
	if probability != nil {
		fields = append(fields, Field{"probability", *probability})
	}
	w.object(fields)
}

func (w *jsonWriter) array(t tensor.Tensor) {
	if t.DType().IsText() {
		w.value(textList(t))
		return
	}
	w.put(`{"@NDArrayType":"` + elementNames[slices.Index(elementTypes, t.DType())] + `","@NDArrayShape":[`)
	for axis := range t.Rank() {
		w.comma(axis)
		w.value(int64(t.Dim(axis)))
	}
	w.endWithBase64(`],"@NDArrayDataBase64":"`, t.Raw())
}
