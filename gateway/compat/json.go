package compat

import (
	"bytes"
	"errors"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

func sendJSON(c *gin.Context, status int, reply any) {
	// Marshal cannot fail, since no reply holds a value that JSON lacks.
	body, _ := json.Marshal(reply, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	web.Send(c, status, body, true)
}

// readJSON returns a body without its byte-order mark and outer spaces, whatever Content-Type it claims.
func readJSON(c *gin.Context, lease gateway.Lease) ([]byte, error) {
	body, err := web.ReadBody(nil, c.Request, lease)
	if err != nil {
		return nil, err
	}
	return bytes.Trim(textfile.TrimBOM(body), " \t\r\n"), rowjson.CheckText("the JSON", body)
}

// decodeObject reads a JSON object into a struct. Its errors quote none of the values.
func decodeObject(body []byte, into any, options ...json.Options) error {
	err := json.Unmarshal(body, into, options...)
	_, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	mismatch, isMismatch := errors.AsType[*json.SemanticError](err)
	switch {
	case isSyntax, err != nil && !isMismatch:
		return invalidf("%w", tensorjson.SyntaxError(err))
	case body[0] != '{':
		return invalidf("expected a JSON object, but got %s", tensorjson.Describe(body))
	case err == nil:
		return nil
	}

	field := mismatch.JSONPointer.LastToken()
	if errors.Is(err, json.ErrUnknownName) {
		return invalidf("unknown field %.80q", field)
	}
	return invalidf("field %.80q: expected %s", field, strings.TrimPrefix(mismatch.GoType.String(), "*"))
}

// splitRows returns the items of a JSON list that has one for each row.
func splitRows(field string, list jsontext.Value, maxRows int) ([]jsontext.Value, error) {
	if list.Kind() != '[' {
		return nil, invalidf("%s: expected a list, but got %s", field, tensorjson.Describe(list))
	}
	var items []jsontext.Value
	for item := range tensorjson.Items(list) {
		items = append(items, item)
		if len(items) > maxRows {
			return nil, dag.Errorf(dag.TooLarge, "%s has more rows than the limit of %d", field, maxRows)
		}
	}
	if len(items) == 0 {
		return nil, invalidf("%s is an empty list, so there are no rows", field)
	}
	return items, nil
}

// decodeTexts returns the strings of a JSON list that has one for each row.
func decodeTexts(field string, list jsontext.Value, maxRows int) ([]string, error) {
	items, err := splitRows(field, list, maxRows)
	if err != nil {
		return nil, err
	}
	texts := make([]string, len(items))
	for i, item := range items {
		if item.Kind() != '"' || json.Unmarshal(item, &texts[i]) != nil {
			return nil, invalidf("%s: row %d: expected a string, but got %s", field, i, tensorjson.Describe(item))
		}
	}
	return texts, nil
}

// appendSeparator writes what goes before item i of a list: a comma, unless the item is the first.
func appendSeparator(dst []byte, i int) []byte {
	if i > 0 {
		return append(dst, ',')
	}
	return dst
}
