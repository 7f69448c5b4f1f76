// Package textfile reads the text files that users write, as their editors save them.
// No other package deals with byte-order marks.
package textfile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Reader returns r as UTF-8. A byte-order mark chooses UTF-8 or UTF-16, and is dropped.
// Without one the bytes pass unchanged, so that the caller can refuse those that are not UTF-8.
// Reader blocks until the first byte has come.
func Reader(r io.Reader) io.Reader {
	in := bufio.NewReader(r)
	// The decoder would wait for three bytes, and so hold back a short first line in a pipe.
	if first, _ := in.Peek(1); len(first) == 1 && first[0] < utf8.RuneSelf {
		return in
	}
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}

// Decode returns text as UTF-8. A byte-order mark chooses the encoding as for Reader, and overrides the declared one.
func Decode(text []byte, declared encoding.Encoding) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(declared.NewDecoder()), text)
	return text, err
}

// Read returns a file's content as Reader gives it, with LF for line ends. A file of more than limit bytes is refused.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(Reader(file), limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", path, limit)
	}
	return WithLF(data), nil
}

// WithLF turns each CR LF and each lone CR into LF. A text with none is returned as it is.
func WithLF(text []byte) []byte {
	if bytes.IndexByte(text, '\r') < 0 {
		return text
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

// TrimBOM drops the byte-order mark from UTF-8 text that is already in memory, and copies nothing.
func TrimBOM(text []byte) []byte {
	return bytes.TrimPrefix(text, []byte("\uFEFF"))
}
