package payload

import (
	"bytes"
	"io"
	"mime"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/internal/codec/formdata"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// decodeForm reads multipart/form-data, whose fields are named as those of JSON are.
func decodeForm(body []byte, boundary string, e *endpoint.Endpoint, maxRows int) (*rowjson.Query, error) {
	if decoder, ok := e.Codec.(endpoint.FormDecoder); ok {
		return decoder.DecodeForm(body, boundary)
	}
	form := rowjson.NewForm(e.Plan, maxRows)
	for part, err := range formdata.Parts(body, boundary) {
		if err != nil {
			return nil, err
		}
		if !form.Binary(part.Name) {
			part.Content, err = partText(part.Content, part.Type)
			if err != nil {
				return nil, err
			}
		}
		if err := form.Add(part.Name, part.Content); err != nil {
			return nil, err
		}
	}
	return form.Query()
}

// partText returns a part as UTF-8. The encoding is the part's charset or, since a part is often a file, that of its
// byte-order mark.
func partText(text []byte, contentType string) ([]byte, error) {
	_, parameters, _ := mime.ParseMediaType(contentType) // most parts have no type, which is no error
	if charset := parameters["charset"]; charset != "" {
		return toUTF8(textfile.TrimBOM(text), charset)
	}
	return io.ReadAll(textfile.Reader(bytes.NewReader(text)))
}
