package rowjson

import (
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// AppendImage writes a row's first output as it is, if that is an image's file, and returns its media type.
// Otherwise the type is empty.
func (q *Query) AppendImage(dst []byte, row dag.Row) (_ []byte, media string) {
	value := q.first(row)
	start := len(dst)
	if value.DType() != tensor.Bytes || value.Rank() > 0 {
		return dst, ""
	}
	dst = append(dst, tensor.Values[string](value)[0]...)
	if header, err := pixels.Inspect(dst[start:]); err == nil {
		return dst, "image/" + header.Format
	}
	return dst[:start], ""
}
