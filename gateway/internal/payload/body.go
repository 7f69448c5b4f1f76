// Package payload reads the body of a request as /predict, Kafka and MQTT take it. Start at Decode, which chooses
// the decoder by the Content-Type.
package payload

import (
	"bytes"
	"errors"
	"fmt"
	"mime"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

const jsonType = "application/json"

// Decode reads a body as JSON, as a form, or as the value of the endpoint's one input. wantsJSON reports whether the
// reply should be JSON, as it should for the first two.
func Decode(contentType string, body []byte, e *endpoint.Endpoint, maxRows int) (query *rowjson.Query, wantsJSON bool, err error) {
	if len(body) == 0 {
		return nil, false, dag.Errorf(dag.Invalid,
			"the body is empty: send a text, or JSON such as {%q: ...}", e.Plan.Inputs()[0].Name)
	}
	mediaType, parameters, err := parseContentType(contentType)
	if err != nil {
		return nil, false, err
	}

	text := textfile.TrimBOM(body)
	untyped := mediaType == "" || mediaType == "application/x-www-form-urlencoded" // what curl -d says of anything
	switch {
	case mediaType == "multipart/form-data":
		query, err = decodeForm(body, parameters["boundary"], e, maxRows)
		return query, true, err
	case mediaType == jsonType, strings.HasSuffix(mediaType, "+json"), untyped && looksLikeJSON(text):
		query, err = decodeJSON(text, e, maxRows, untyped)
		return query, true, err
	case e.TakesBytes() && !strings.HasPrefix(mediaType, "multipart/"):
		query, err = e.DecodeText(body)
		return query, false, err
	case mediaType == "text/plain", untyped:
		query, err = decodeText(text, parameters["charset"], e, untyped)
		return query, false, err
	default:
		return nil, false, fmt.Errorf("the body has the Content-Type %.80q: %w", mediaType, web.ErrMediaType)
	}
}

func parseContentType(header string) (mediaType string, parameters map[string]string, err error) {
	if header == jsonType || header == "" { // parsing would allocate a map for the commonest requests
		return header, nil, nil
	}
	mediaType, parameters, err = mime.ParseMediaType(header)
	if err != nil {
		return "", nil, fmt.Errorf("the Content-Type cannot be read: %w", web.ErrMediaType)
	}
	return mediaType, parameters, nil
}

func looksLikeJSON(text []byte) bool {
	return jsontext.Value(text).Kind() == '{' || datafile.IsList(text)
}

// decodeJSON adds advice to the error for the two usual mistakes. untyped says that the caller did not call it JSON.
func decodeJSON(text []byte, e *endpoint.Endpoint, maxRows int, untyped bool) (*rowjson.Query, error) {
	query, err := e.Codec.DecodeJSON(text, maxRows)
	switch {
	case err == nil:
		return query, nil
	case isJSONLines(text):
		return nil, dag.Errorf(dag.Invalid, "the body is JSON Lines: send its records as one JSON list")
	case untyped && e.TakesText() && !jsontext.Value(text).IsValid():
		return nil, fmt.Errorf("%w (for text that starts with a brace or a bracket, send the Content-Type text/plain)", err)
	default:
		return nil, err
	}
}

func decodeText(text []byte, charset string, e *endpoint.Endpoint, untyped bool) (_ *rowjson.Query, err error) {
	if charset != "" {
		text, err = toUTF8(text, charset)
		if err != nil {
			return nil, err
		}
	}
	if err := checkText(text, e.Plan, untyped); err != nil {
		return nil, dag.Errorf(dag.Invalid, "%w", err)
	}
	return e.DecodeText(text)
}

// maxHead bounds the part of a body that is looked at as the top of a table.
const maxHead = 4 << 10

// checkText refuses a file that would be misread as one text. A table passes if the caller called it text/plain.
func checkText(text []byte, plan *dag.Plan, untyped bool) error {
	if !utf8.Valid(text) {
		return datafile.CheckFormat(text)
	}
	lineEnd := bytes.IndexAny(text, "\r\n")
	if lineEnd < 0 {
		return nil
	}
	if untyped && lineEnd < maxHead && isTable(text, string(text[:lineEnd]), plan) {
		return errors.New("the body is a table: send its rows as a JSON list of records, " +
			"or the Content-Type text/plain if it is one text")
	}
	return datafile.CheckMail(text)
}

// isTable is true only for rows under a header that names an input, as a text may well hold rows of its own.
func isTable(text []byte, firstLine string, plan *dag.Plan) bool {
	const longestHeaderWithSpaces = 200
	isParagraph := len(firstLine) > longestHeaderWithSpaces && strings.Contains(firstLine, ", ")
	if isParagraph || !strings.ContainsAny(firstLine, ",;\t|") {
		return false
	}
	inputs := rowjson.InputNames(plan)
	if _, ok := datafile.IsHeader(firstLine, inputs); !ok {
		return false
	}
	head := textfile.WithLF(text[:min(len(text), maxHead)])
	_, ok := datafile.FindTable(datafile.FirstLines(string(head), datafile.HeadLines), inputs)
	return ok
}

func isJSONLines(text []byte) bool {
	first, rest, _ := bytes.Cut(text, []byte("\n"))
	return jsontext.Value(rest).Kind() == '{' && jsontext.Value(first).IsValid()
}

func toUTF8(text []byte, charset string) ([]byte, error) {
	encoding, err := htmlindex.Get(charset)
	if err != nil {
		return nil, fmt.Errorf("the charset %.40q is not known: %w", charset, web.ErrMediaType)
	}
	if name, _ := htmlindex.Name(encoding); name == "utf-8" { // the UTF-8 decoder would hide bad bytes
		return text, nil
	}
	return textfile.Decode(text, encoding)
}
