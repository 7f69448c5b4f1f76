package kserve

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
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
	Deadline           // the time ran out
	Canceled           // the caller gave up
	Unsupported        // the server or the model cannot do that
	AlreadyExists      // a region of that name is registered
	Denied             // credentials are missing or do not suffice
	Internal           // the model or the server failed on this request
	BadReply           // the server's reply breaks the protocol
)

var codeTable = [...]struct {
	name string
	http int
	grpc codes.Code
}{
	OK:            {"ok", http.StatusOK, codes.OK},
	Unknown:       {"unknown", http.StatusInternalServerError, codes.Unknown},
	Invalid:       {"invalid", http.StatusBadRequest, codes.InvalidArgument},
	TooLarge:      {"too large", http.StatusRequestEntityTooLarge, codes.ResourceExhausted},
	NotFound:      {"not found", http.StatusNotFound, codes.NotFound},
	NotReady:      {"not ready", http.StatusServiceUnavailable, codes.Unavailable},
	Overloaded:    {"overloaded", http.StatusTooManyRequests, codes.ResourceExhausted},
	Unreachable:   {"unreachable", http.StatusServiceUnavailable, codes.Unavailable},
	Deadline:      {"deadline", http.StatusGatewayTimeout, codes.DeadlineExceeded},
	Canceled:      {"canceled", 499, codes.Canceled},
	Unsupported:   {"unsupported", http.StatusNotImplemented, codes.Unimplemented},
	AlreadyExists: {"already exists", http.StatusConflict, codes.AlreadyExists},
	Denied:        {"denied", http.StatusForbidden, codes.PermissionDenied},
	Internal:      {"internal", http.StatusInternalServerError, codes.Internal},
	BadReply:      {"bad reply", http.StatusBadGateway, codes.Internal},
}

func (c Code) String() string { return codeTable[c].name }

// HTTP returns the status that a server answers with.
func (c Code) HTTP() int { return codeTable[c].http }

// GRPC returns the code that a server answers with.
func (c Code) GRPC() codes.Code { return codeTable[c].grpc }

// An Error is a failure with its Code.
type Error struct {
	Code Code
	// Message is the server's text or our own. Ours names no address and quotes no element of a tensor.
	Message string
	// Cause is the error of the connection or the context, if any. It may name an address.
	Cause error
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

// GRPCStatus lets a gRPC handler return the error as it is.
func (e *Error) GRPCStatus() *status.Status { return status.New(e.Code.GRPC(), e.Message) }

// CodeOf returns the code of any error.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	switch {
	case err == nil:
		return OK
	case errors.Is(err, context.DeadlineExceeded):
		return Deadline
	case errors.Is(err, context.Canceled):
		return Canceled
	}
	return Unknown
}

func invalid(format string, args ...any) error { return Errorf(Invalid, format, args...) }

// within adds to an error which tensor it is about.
func within(role, name string, err error) error {
	if err == nil {
		return nil
	}
	return Errorf(CodeOf(err), "%s %.80q: %v", role, name, err)
}

// inReply blames the server for what is wrong with a message.
func inReply(err error) error {
	if code := CodeOf(err); code == Invalid || code == Unsupported {
		return Errorf(BadReply, "the server's reply is malformed: %v", err)
	}
	return err
}
