package dag

import (
	"errors"
	"fmt"
	"strings"
)

// Conceal returns an error that reads as the formatted text, for a cause that a caller must not see: one with a path,
// a traceback or a source line. It has the cause's code and matches it in errors.Is. A nil cause gives nil.
//
// That text is all that Error returns, so the cause stays hidden wherever the error is quoted. Reveal gives it back.
func Conceal(cause error, format string, args ...any) error {
	if cause == nil {
		return nil
	}
	concealed := &concealedError{text: fmt.Sprintf(format, args...), cause: cause}
	return codedError{concealed, CodeOf(cause)}
}

// concealedError has no Unwrap, since whoever took an inner error out of it would print that.
type concealedError struct {
	text  string
	cause error
}

func (e *concealedError) Error() string { return e.text }

func (e *concealedError) Is(target error) bool { return errors.Is(e.cause, target) }

// Reveal returns an error whose text has the cause that Conceal hid in place of what stood for it.
// It is for the log, a command's output and a caller with the right debug.
func Reveal(err error) error {
	concealed, ok := errors.AsType[*concealedError](err)
	if !ok || errors.As(err, new(*revealedError)) {
		return err
	}
	text := strings.Replace(err.Error(), concealed.text, Reveal(concealed.cause).Error(), 1)
	return &revealedError{text, err}
}

type revealedError struct {
	text string
	err  error
}

func (e *revealedError) Error() string { return e.text }

func (e *revealedError) Unwrap() error { return e.err }
