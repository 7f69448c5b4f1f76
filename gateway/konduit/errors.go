package konduit

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

// codedError is an error with one of Konduit's error codes. Any other error is a PIPELINE_PROCESSING_ERROR.
type codedError struct {
	error
	code string
}

func (e codedError) Unwrap() error { return e.error }

// parsingError marks the error of reading a request's body.
func parsingError(err error) error { return codedError{error: err, code: "DATA_PARSING_ERROR"} }

// headerError returns the error for a bad header of a request.
func headerError(code, format string, args ...any) error {
	return codedError{error: dag.Errorf(dag.Invalid, format, args...), code: code}
}

// writeError answers bad input with a 500, as Konduit's clients expect. What Konduit never refuses, such as a caller
// with no key or a full queue, has its usual status.
func writeError(c *gin.Context, err error) {
	status := web.Status(c, err)
	if status == http.StatusBadRequest {
		status = http.StatusInternalServerError
	}
	code := "PIPELINE_PROCESSING_ERROR"
	if coded, ok := errors.AsType[codedError](err); ok {
		code = coded.code
	}

	body := fmt.Appendf(nil, `{"errorCode":%q,"errorMessage":`, code)
	body = tensorjson.AppendString(body, err.Error())
	web.Send(c, status, append(body, '}'), true)
}
