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
	// Name is empty if the part has none, and Type is its Content-Type.
	Name, Type string
	IsFile     bool
	// Content is the caller's to keep.
	Content []byte
}

var errMalformed = dag.Errorf(dag.Invalid, "the multipart body is cut or malformed, or its Content-Type lacks the boundary that it uses")

// Parts yields each part in order, or an error as the last thing.
func Parts(body []byte, boundary string) iter.Seq2[Part, error] {
	return func(yield func(Part, error) bool) {
		for parts := multipart.NewReader(bytes.NewReader(body), boundary); ; {
			next, err := parts.NextPart()
			if errors.Is(err, io.EOF) && bytes.Contains(body, []byte("--"+boundary+"--")) { // a cut body may have that error too
				return
			}
			var content []byte
			if err == nil {
				content, err = io.ReadAll(next)
			}
			if err != nil {
				yield(Part{}, errMalformed)
				return
			}
			_, disposition, _ := mime.ParseMediaType(next.Header.Get("Content-Disposition")) // if it is bad, the field has no name
			file, isFile := disposition["filename"]
			switch {
			case isFile && file == "" && len(content) == 0: // what a browser sends where no file was chosen
			case strings.EqualFold(next.Header.Get("Content-Transfer-Encoding"), "base64"):
				yield(Part{}, dag.Errorf(dag.Invalid, "field %.80q is in base64: send its bytes as they are", next.FormName()))
				return
			case !yield(Part{next.FormName(), next.Header.Get("Content-Type"), isFile, content}, nil):
				return
			}
		}
	}
}
