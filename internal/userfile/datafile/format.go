package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/gabriel-vasile/mimetype"

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// ErrNotUTF8 is the error for text in another encoding.
var ErrNotUTF8 = errors.New("this is not UTF-8 text: save the file with the encoding UTF-8")

// ReadText returns the whole of a text file, with LF for line ends. A file of another format or encoding is refused.
func ReadText(path string, limit int64) ([]byte, error) {
	text, err := textfile.Read(path, limit)
	if err != nil {
		return nil, err
	}
	if err := CheckFormat(text); err != nil {
		return nil, err
	}
	if !utf8.Valid(text) {
		return nil, ErrNotUTF8
	}
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return nil, fmt.Errorf("line %d has a NUL character, so %w", 1+bytes.Count(text[:at], []byte("\n")), ErrNotUTF8)
	}
	return text, nil
}

// CheckFormat refuses a file that is not text, given its start, and names its format.
func CheckFormat(start []byte) error {
	format := mimetype.Detect(start)
	isDocument := format.Is("application/pdf") || format.Is("text/rtf") // both may be all ASCII
	switch {
	case !isDocument && looksLikeText(start): // a text may begin like a binary format, as "BMW" does like a bitmap
		return nil
	case format.Parent() == nil:
		return errors.New("this is a binary file, such as a model, and not UTF-8 text: " +
			"give a file of text, CSV or JSON in the encoding UTF-8")
	case !isDocument && isText(format):
		return nil
	}
	return fmt.Errorf("this is a %s file (%s), and not text: unpack it, or export it as text, CSV or JSON",
		format.Extension(), format)
}

// looksLikeText reports whether the whole lines of start are UTF-8, and the first has none of the bytes that binary
// formats begin with.
func looksLikeText(start []byte) bool {
	if end := bytes.LastIndexByte(start, '\n'); end >= 0 {
		start = start[:end]
	}
	first, _, _ := bytes.Cut(bytes.TrimLeft(start, "\n"), []byte("\n"))
	return utf8.Valid(start) && !slices.ContainsFunc(first, func(c byte) bool { return c < '\t' })
}

func isText(format *mimetype.MIME) bool {
	if format == nil {
		return false
	}
	return format.Is("text/plain") || isText(format.Parent())
}
