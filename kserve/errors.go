package kserve

import (
	"context"
	"errors"
	"fmt"
)

// A Code says what kind of failure an error is, whichever protocol reported it.
type Code uint8

// The codes. Only Unreachable, NotReady, Overloaded and NotFound suggest that another server could do better.
const (
	OK            Code = iota
	Unknown            // none of the others, or the server did not say
	Invalid            // the request is at fault
	TooLarge           // a message is past a limit of size
	NotFound           // no such model, version or region
	NotReady           // the server answered, but it or the model is starting, unloaded or stopping
	Overloaded         // the server answered, but its queue is full or the request expired in it
	Unreachable        // the connection was refused or lost, so the request may or may not have run
	Timeout            // the time ran out
	Canceled           // the caller gave up
	Unsupported        // the server or the model cannot do that
	AlreadyExists      // a region of that name is registered
	Denied             // credentials are missing or do not suffice
	Internal           // the model or the server failed on this request
	BadReply           // the server's reply breaks the protocol
)

// String returns the code's name, in lower case.
func (c Code) String() string {
	return [...]string{"ok", "unknown", "invalid", "too large", "not found", "not ready", "overloaded", "unreachable", "timeout",
		"canceled", "unsupported", "already exists", "denied", "internal", "bad reply"}[c]
}

// An Error is a failure with its Code.
type Error struct {
	Code Code
	// Message is the server's text or our own. Our own text names no address and quotes no element of a tensor.
	Message string
	// Cause is the error of the connection or the context, if any. It may name an address.
	Cause error
	// NotRun says that the request certainly reached no model: no connection was made, or the server turned it away.
	NotRun bool
}

// Errorf returns an *Error with no cause.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	if e.Cause != nil {
		return e.Message + ": " + e.Cause.Error()
	}
	return e.Message
}

func (e *Error) Unwrap() error { return e.Cause }

// CodeOf returns the code of any error.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	switch {
	case err == nil:
		return OK
	case errors.Is(err, context.DeadlineExceeded):
		return Timeout
	case errors.Is(err, context.Canceled):
		return Canceled
	}
	return Unknown
}

func invalidf(format string, args ...any) error { return Errorf(Invalid, format, args...) }
