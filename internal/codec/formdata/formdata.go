// Package formdata reads the parts of a multipart/form-data body.
package formdata

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"mime"
	"mime/multipart"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
)

// Part is one field of a form.
type Part struct {
	// Name is empty if the part has none.
	Name string
	// Type is the part's Content-Type.
	Type   string
	IsFile bool
	// Content is the caller's to keep.
	Content []byte
}

var errMalformed = dag.Errorf(dag.Invalid, "the multipart body is cut or malformed, or its Content-Type lacks the boundary that it uses")

// Parts yields each part in order. An error is the last thing that it yields.
func Parts(body []byte, boundary string) iter.Seq2[Part, error] {
	return func(yield func(Part, error) bool) {
		reader := multipart.NewReader(bytes.NewReader(body), boundary)
		for {
			part, err := nextPart(reader)
			if errors.Is(err, io.EOF) {
				// A body that is cut may end in io.EOF too.
				if !bytes.Contains(body, []byte("--"+boundary+"--")) {
					yield(Part{}, errMalformed)
				}
				return
			}
			if !yield(part, err) || err != nil {
				return
			}
		}
	}
}

// nextPart returns the next part, or io.EOF.
func nextPart(reader *multipart.Reader) (Part, error) {
	for {
		next, err := reader.NextPart()
		if errors.Is(err, io.EOF) {
			return Part{}, io.EOF
		}
		if err != nil {
			return Part{}, errMalformed
		}
		content, err := io.ReadAll(next)
		if err != nil {
			return Part{}, errMalformed
		}

		_, disposition, _ := mime.ParseMediaType(next.Header.Get("Content-Disposition")) // a bad header leaves the field with no name
		fileName, isFile := disposition["filename"]
		if isFile && fileName == "" && len(content) == 0 {
			continue // a browser sends this where no file was chosen
		}
		if strings.EqualFold(next.Header.Get("Content-Transfer-Encoding"), "base64") {
			return Part{}, dag.Errorf(dag.Invalid, "field %.80q is in base64: send its bytes as they are", next.FormName())
		}
		return Part{Name: next.FormName(), Type: next.Header.Get("Content-Type"), IsFile: isFile, Content: content}, nil
	}
}
