package v2codec

import (
	"math"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// fromJSON reads the list under "data", which is valid JSON and flattens to the given number of items.
func (l layout) fromJSON(data []byte, items int, b *budget) (tensor.Tensor, error) {
	if items != l.count {
		return tensor.Tensor{}, l.mismatch(items)
	}
	if err := b.spend(l.DType, l.count); err != nil {
		return tensor.Tensor{}, err
	}
	s := &scanner{text: data}
	var t tensor.Tensor
	switch l.DType {
	case tensor.Bool:
		t = readElements(s, l, readBool)
	case tensor.Uint8:
		t = readElements(s, l, readUnsigned[uint8])
	case tensor.Uint16:
		t = readElements(s, l, readUnsigned[uint16])
	case tensor.Uint32:
		t = readElements(s, l, readUnsigned[uint32])
	case tensor.Uint64:
		t = readElements(s, l, readUnsigned[uint64])
	case tensor.Int8:
		t = readElements(s, l, readSigned[int8])
	case tensor.Int16:
		t = readElements(s, l, readSigned[int16])
	case tensor.Int32:
		t = readElements(s, l, readSigned[int32])
	case tensor.Int64:
		t = readElements(s, l, readSigned[int64])
	case tensor.FP64:
		t = readElements(s, l, func(s *scanner) (float64, bool) { return readFloat(s, 64) })
	case tensor.Bytes:
		t = readElements(s, l, readBytes).As(tensor.Bytes)
	default:
		t = readElements(s, l, func(s *scanner) (float32, bool) {
			f, ok := readFloat(s, 32)
			return float32(f), ok
		})
	}
	if s.err != nil {
		return tensor.Tensor{}, s.err
	}
	t, err := t.Cast(l.DType) // FP16 and BF16 were read as FP32
	if err != nil {
		return tensor.Tensor{}, invalidf("%v", err)
	}
	return t, nil
}

// readElements reads data that is flat, nested as the shape is, or anything between. It refuses lists that cut across the
// axes, such as those of a transposed or ragged matrix.
func readElements[T tensor.Element](s *scanner, l layout, read func(*scanner) (T, bool)) tensor.Tensor {
	values := make([]T, l.count)
	at := 0
	var item func()
	item = func() {
		if s.peek() == '[' {
			start := at
			s.list(item)
			if !l.isBlock(start, at-start) {
				s.fail(invalidf("the data has a list of %d elements, from element %d, that does not follow shape %v",
					at-start, start, l.Shape))
			}
			return
		}
		var ok bool
		values[at], ok = read(s)
		if !ok && s.err == nil {
			s.fail(invalidf("element %d is not %s", at, expectation(l.DType)))
		}
		at++
	}
	item()
	return tensor.New(values, l.Shape...)
}

// isBlock reports whether a run of elements is a whole sub-tensor: what is left when the first few indices are fixed.
func (l layout) isBlock(start, length int) bool {
	block := 1
	for axis := len(l.Shape) - 1; axis >= 0 && block != length; axis-- {
		block *= l.Shape[axis]
	}
	return block == length && start%max(length, 1) == 0
}

// expectation says what an element of a datatype must be.
func expectation(dtype tensor.DType) string {
	switch {
	case dtype == tensor.Bool:
		return "true or false"
	case dtype.IsText():
		return "a string"
	case dtype.IsInteger():
		return "a whole number in the range of " + kserve.Datatype(dtype)
	}
	return "a number in the range of " + kserve.Datatype(dtype)
}

// readBareWord returns the next number or word, or "" if something else comes.
func readBareWord(s *scanner) string {
	if c := s.peek(); c == '"' || c == '{' {
		return ""
	}
	return s.word()
}

func readBool(s *scanner) (value, ok bool) {
	word := readBareWord(s)
	return word == "true", word == "true" || word == "false"
}

// trimZeroFraction drops a fraction of zeros, with which data frames write whole numbers.
func trimZeroFraction(word string) string {
	if digits, fraction, ok := strings.Cut(word, "."); ok && strings.Trim(fraction, "0") == "" {
		return digits
	}
	return word
}

func readSigned[T int8 | int16 | int32 | int64](s *scanner) (T, bool) {
	n, err := strconv.ParseInt(trimZeroFraction(readBareWord(s)), 10, 64)
	return T(n), err == nil && int64(T(n)) == n
}

func readUnsigned[T uint8 | uint16 | uint32 | uint64](s *scanner) (T, bool) {
	n, err := strconv.ParseUint(trimZeroFraction(readBareWord(s)), 10, 64)
	return T(n), err == nil && uint64(T(n)) == n
}

// readFloat reads a number, or one of the values that JSON lacks, bare or as a string.
func readFloat(s *scanner, bits int) (float64, bool) {
	if s.peek() != '"' {
		return parseFloat(readBareWord(s), bits)
	}
	word := unsafeString(s.unquoted())
	f, ok := parseFloat(word, bits)
	return f, ok && (word == "NaN" || word == "Infinity" || word == "-Infinity")
}

func parseFloat(word string, bits int) (float64, bool) {
	if word == "-NaN" {
		return math.NaN(), true
	}
	f, err := strconv.ParseFloat(word, bits)
	return f, err == nil
}

func readBytes(s *scanner) (string, bool) {
	if s.peek() != '"' {
		return "", false
	}
	return unsafeString(s.unquoted()), true
}
