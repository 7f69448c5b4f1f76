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
	if own, ok := e.Codec.(endpoint.FormDecoder); ok {
		return own.DecodeForm(body, boundary)
	}
	form := rowjson.NewForm(e.Plan, maxRows)
	for part, err := range formdata.Parts(body, boundary) {
		if err == nil && !form.Binary(part.Name) {
			part.Content, err = partText(part.Content, part.Type)
		}
		if err == nil {
			err = form.Add(part.Name, part.Content)
		}
		if err != nil {
			return nil, err
		}
	}
	return form.Query()
}

// partText follows a part's charset or, as a part is often a file, its byte-order mark.
func partText(text []byte, contentType string) ([]byte, error) {
	if _, parameters, _ := mime.ParseMediaType(contentType); parameters["charset"] != "" { // most parts have no type
		return toUTF8(textfile.TrimBOM(text), parameters["charset"])
	}
	return io.ReadAll(textfile.Reader(bytes.NewReader(text)))
}
