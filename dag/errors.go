package dag

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/tutti-gateway/tutti/dag/memory"
)

// Code says whose fault an error is. The gateway maps it to a status of each protocol.
type Code uint8

// The codes. An error that has none is Internal.
const (
	Internal        Code = iota // a step or a model failed
	Invalid                     // the caller's input is wrong
	NotFound                    // there is no such ensemble
	TooLarge                    // the input is past a stated limit
	Overloaded                  // a queue is full: try again
	Unavailable                 // a file or a server cannot be reached
	Timeout                     // a deadline passed
	Canceled                    // the caller left
	Unauthenticated             // the caller has not shown who it is
	Forbidden                   // the caller lacks the right
	Unsupported                 // the protocol has it, and tutti does not
)

var codeNames = [...]string{
	Internal:        "internal",
	Invalid:         "invalid",
	NotFound:        "not_found",
	TooLarge:        "too_large",
	Overloaded:      "overloaded",
	Unavailable:     "unavailable",
	Timeout:         "timeout",
	Canceled:        "canceled",
	Unauthenticated: "unauthenticated",
	Forbidden:       "forbidden",
	Unsupported:     "unsupported",
}

// String returns the code as metrics and spans have it.
func (c Code) String() string { return codeNames[c] }

type codedError struct {
	error
	code Code
}

func (e codedError) Unwrap() error { return e.error }

// Errorf is fmt.Errorf with a code.
func Errorf(code Code, format string, args ...any) error {
	return codedError{fmt.Errorf(format, args...), code}
}

// CodeOf returns the code of the outermost error in the chain that has one.
// A refusal of memory keeps its own code, whatever a step has wrapped it in.
func CodeOf(err error) Code {
	switch {
	case errors.Is(err, memory.ErrTooLarge):
		return TooLarge
	case errors.Is(err, memory.ErrFull):
		return Overloaded
	case errors.Is(err, memory.ErrOverShare): // its rows start again
		return Canceled
	}
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return Timeout
	case errors.Is(err, context.Canceled):
		return Canceled
	default:
		return Internal
	}
}

// RowError is the failure of a request because of one of its rows.
type RowError struct {
	Row int
	Err error
}

func (e *RowError) Error() string { return fmt.Sprintf("row %d: %v", e.Row, e.Err) }

func (e *RowError) Unwrap() error { return e.Err }

// stepError is an error under the name of the step that had it.
type stepError struct {
	step string
	err  error
}

func (e *stepError) Error() string { return fmt.Sprintf("step %q: %v", e.step, e.err) }

func (e *stepError) Unwrap() error { return e.err }

// StepOf returns the step in which a run failed, as OUTER.INNER where ensembles nest, or else an empty string.
func StepOf(err error) string {
	failed, ok := errors.AsType[*stepError](err)
	if !ok {
		return ""
	}
	return strings.TrimSuffix(failed.step+"."+StepOf(failed.err), ".")
}

// Recover turns a panic into *err and logs its stack. It must be deferred.
// The panic's value may hold a user's text, so the log has only its type unless the Go runtime raised it.
func Recover(err *error) {
	value := recover()
	if value == nil {
		return
	}
	cause := fmt.Sprintf("%T", value)
	if fault, ok := value.(interface{ RuntimeError() }); ok {
		cause = fmt.Sprint(fault)
	}
	slog.Error("a step panicked", "cause", cause, "stack", string(debug.Stack()))
	*err = Errorf(Internal, "it panicked, which is a bug: the server's log has the stack")
}

// recovering calls f, and returns its error or its panic.
func recovering(f func() error) (err error) {
	defer Recover(&err)
	return f()
}
