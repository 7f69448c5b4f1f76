// Package payload reads the body of a request as /predict, Kafka and MQTT take it.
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

// Decode reads a body as JSON, a form, or the one input as it is. It reports whether the reply is JSON, as for the first two.
func Decode(contentType string, body []byte, e *endpoint.Endpoint, maxRows int) (_ *rowjson.Query, isJSON bool, err error) {
	if len(body) == 0 {
		return nil, false, dag.Errorf(dag.Invalid, "the body is empty: send a text, or JSON such as {%q: ...}", e.Plan.Inputs()[0].Name)
	}
	media := contentType
	charset := ""
	if media != "application/json" && media != "" {
		var parameters map[string]string
		media, parameters, err = mime.ParseMediaType(media)
		if err != nil {
			return nil, false, fmt.Errorf("the Content-Type cannot be read: %w", web.ErrMediaType)
		}
		charset = parameters["charset"]
		if media == "multipart/form-data" {
			query, err := decodeForm(body, parameters["boundary"], e, maxRows)
			return query, true, err
		}
	}
	text := textfile.TrimBOM(body)
	guessed := false
	switch {
	case media == "application/json" || strings.HasSuffix(media, "+json"):
		isJSON = true
	case media == "" || media == "application/x-www-form-urlencoded": // what curl -d says of anything
		guessed = true
		isJSON = jsontext.Value(text).Kind() == '{' || datafile.IsList(text)
	case media != "text/plain" && (!e.TakesBytes() || strings.HasPrefix(media, "multipart/")):
		return nil, false, fmt.Errorf("the body has the Content-Type %.80q: %w", media, web.ErrMediaType)
	}
	switch {
	case isJSON:
		query, err := e.Codec.DecodeJSON(text, maxRows)
		if err != nil && isJSONLines(text) {
			err = dag.Errorf(dag.Invalid, "the body is JSON Lines: send its records as one JSON list")
		} else if err != nil && guessed && e.TakesText() && !jsontext.Value(text).IsValid() {
			err = fmt.Errorf("%w (for text that starts with a brace or a bracket, send the Content-Type text/plain)", err)
		}
		return query, true, err
	case e.TakesBytes():
		query, err := e.DecodeText(body)
		return query, false, err
	case charset != "":
		text, err = toUTF8(text, charset)
		if err != nil {
			return nil, false, err
		}
	}
	if err := checkText(text, e.Plan, guessed); err != nil {
		return nil, false, dag.Errorf(dag.Invalid, "%w", err)
	}
	query, err := e.DecodeText(text)
	return query, false, err
}

// maxHead bounds the part of a body that is looked at as the top of a table.
const maxHead = 4 << 10

// checkText refuses a file that would be misread as one text. A table is a text if the caller has said so.
func checkText(text []byte, plan *dag.Plan, guessed bool) error {
	if !utf8.Valid(text) {
		return datafile.CheckFormat(text)
	}
	end := bytes.IndexAny(text, "\r\n")
	if end < 0 {
		return nil
	}
	if guessed && end < maxHead && isTable(text, string(text[:end]), plan) {
		return errors.New("the body is a table: send its rows as a JSON list of records, or the Content-Type text/plain if it is one text")
	}
	return datafile.CheckMail(text)
}

// isTable is true only for rows under a header that names an input, as a text may well hold rows of its own.
func isTable(text []byte, firstLine string, plan *dag.Plan) bool {
	const longestTyped = 200
	isParagraph := len(firstLine) > longestTyped && strings.Contains(firstLine, ", ")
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
	if name, _ := htmlindex.Name(encoding); name == "utf-8" { // its decoder would hide bad bytes
		return text, nil
	}
	return textfile.Decode(text, encoding)
}
