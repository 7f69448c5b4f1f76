package tensorjson

import (
	"io"

	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// spillBytes is how much a Spiller lets its buffer hold before it writes.
	spillBytes = 128 << 10
	// runElements is the most elements that it appends between two looks at the buffer.
	runElements = 4 << 10
)

// Spiller writes a long JSON text as it is made, so that the text is never in memory as a whole.
type Spiller struct {
	To io.Writer
	// Err is the first error of To. Once it is set, tensors are left out.
	Err error
}

// Append is the package's Append, but writes dst out whenever that has grown long, and goes on with what is left of it.
// That is at least its last byte. A nil Spiller only appends.
func (s *Spiller) Append(dst []byte, t tensor.Tensor) []byte {
	switch {
	case s == nil:
		return Append(dst, t)
	case s.Err != nil:
		return dst
	case t.Rank() == 0 || t.Len() <= runElements && !t.DType().IsText():
		return s.Spill(Append(dst, t))
	}

	// Of texts and of tensors, one is appended at a time.
	step := runElements
	if t.Rank() > 1 || t.DType().IsText() {
		step = 1
	}
	dst = append(dst, '[')
	for i := 0; i < t.Dim(0) && s.Err == nil; i += step {
		dst = appendComma(dst, i)
		if step == 1 {
			dst = s.Append(dst, t.Index(i))
		} else {
			dst = s.Spill(appendElements(dst, t.Slice(0, i, min(i+step, t.Dim(0)))))
		}
	}
	return append(dst, ']')
}

// Spill writes dst but for its last byte, if it has grown long, and returns what is left.
func (s *Spiller) Spill(dst []byte) []byte {
	if s == nil || len(dst) < spillBytes {
		return dst
	}
	last := len(dst) - 1
	s.write(dst[:last])
	return append(dst[:0], dst[last])
}

// Finish writes the rest of the text, and returns Err.
func (s *Spiller) Finish(rest []byte) error {
	s.write(rest)
	return s.Err
}

func (s *Spiller) write(text []byte) {
	if s.Err == nil {
		_, s.Err = s.To.Write(text)
	}
}

// EncodedSize returns about the bytes that Append writes for t, erring on the large side.
func EncodedSize(t tensor.Tensor) int {
	const punctuation = 16
	switch dtype := t.DType(); {
	case dtype.IsText():
		return t.Size()*3/2 + (t.Len()+1)*punctuation
	case dtype.IsFloat():
		return t.Len()*max(3*dtype.Size(), 16) + punctuation
	default:
		return t.Len()*min(4*dtype.Size()+2, 12) + punctuation
	}
}
