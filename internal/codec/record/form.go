package record

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/formdata"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

// FromForm reads a multipart form. A file becomes an image if its media type says so, and otherwise bytes.
// A text part becomes a list if it is a JSON list, and otherwise a string.
func FromForm(body []byte, boundary string) (Record, error) {
	var fields []Field
	var b budget
	for part, err := range formdata.Parts(body, boundary) {
		switch {
		case err != nil:
			return Record{}, err
		case len(fields) == maxKeys:
			return Record{}, errKeys
		case part.Name == "" || !utf8.ValidString(part.Name):
			return Record{}, invalidf("a part of the form has no name in UTF-8")
		case slices.ContainsFunc(fields, func(field Field) bool { return field.Key == part.Name }):
			return Record{}, invalidf("key %.60q is given twice: a form has one value for each", part.Name)
		}
		value, err := b.formValue(part)
		if err != nil {
			return Record{}, inKey(part.Name, err)
		}
		fields = append(fields, Field{part.Name, value})
	}
	return New(fields...), nil
}

func (b *budget) formValue(part formdata.Part) (any, error) {
	content := part.Content
	switch {
	case isImage(part):
		return b.newImage(content)
	case part.IsFile:
		return Bytes(asString(content)), nil
	case !utf8.Valid(content):
		return nil, invalidf("the text is not valid UTF-8: send it as a file")
	case bytes.HasPrefix(content, []byte("[")) && jsontext.Value(content).IsValid():
		return readJSON(content, b, '[', "a list")
	}
	return asString(content), nil
}

func isImage(part formdata.Part) bool {
	if part.Type == "" { // Python's requests names no type for a file
		return part.IsFile && pixels.Format(part.Content) != ""
	}
	return strings.Contains(strings.ToLower(part.Type), "image")
}
