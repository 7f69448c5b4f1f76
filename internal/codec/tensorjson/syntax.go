package tensorjson

import (
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// SyntaxError turns the error of a JSON decoder into a message for the caller who sent the text.
func SyntaxError(err error) error {
	switch fault, ok := errors.AsType[*jsontext.SyntacticError](err); {
	case !ok || errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON is not valid: it ends too soon")
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the JSON is not valid: a field is given twice, at byte %d", fault.ByteOffset)
	default:
		return fmt.Errorf("the JSON is not valid: %w, at byte %d", fault.Err, fault.ByteOffset)
	}
}
