package client

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/tutti-gateway/tutti/kserve"
)

var httpCodes = map[int]kserve.Code{
	http.StatusBadRequest:            kserve.Invalid,
	http.StatusUnauthorized:          kserve.Denied,
	http.StatusForbidden:             kserve.Denied,
	http.StatusNotFound:              kserve.NotFound,
	http.StatusMethodNotAllowed:      kserve.Unsupported,
	http.StatusRequestTimeout:        kserve.Timeout,
	http.StatusConflict:              kserve.AlreadyExists,
	http.StatusRequestEntityTooLarge: kserve.TooLarge,
	http.StatusUnsupportedMediaType:  kserve.Unsupported,
	http.StatusUnprocessableEntity:   kserve.Invalid,
	http.StatusFailedDependency:      kserve.Internal,
	http.StatusTooManyRequests:       kserve.Overloaded,
	499:                              kserve.Canceled,
	http.StatusInternalServerError:   kserve.Internal,
	http.StatusNotImplemented:        kserve.Unsupported,
	http.StatusBadGateway:            kserve.Unreachable,
	http.StatusServiceUnavailable:    kserve.NotReady,
	http.StatusGatewayTimeout:        kserve.Timeout,
}

var grpcCodes = map[codes.Code]kserve.Code{
	codes.Canceled:           kserve.Canceled,
	codes.InvalidArgument:    kserve.Invalid,
	codes.DeadlineExceeded:   kserve.Timeout,
	codes.NotFound:           kserve.NotFound,
	codes.AlreadyExists:      kserve.AlreadyExists,
	codes.PermissionDenied:   kserve.Denied,
	codes.ResourceExhausted:  kserve.Overloaded,
	codes.FailedPrecondition: kserve.Invalid,
	codes.OutOfRange:         kserve.Invalid,
	codes.Unimplemented:      kserve.Unsupported,
	codes.Internal:           kserve.Internal,
	codes.Unavailable:        kserve.NotReady,
	codes.Unauthenticated:    kserve.Denied,
}

// phrases tell apart what Triton reports under one status, under a different one on each protocol or in each release,
// or on a stream under none. The first that fits counts.
var phrases = []struct {
	text string
	code kserve.Code
}{
	{"Exceeds maximum queue size", kserve.Overloaded},
	{"Request timeout expired", kserve.Overloaded},
	{"is not at ready state", kserve.NotReady},
	{"has no available versions", kserve.NotReady},
	{"Server not ready", kserve.NotReady},
	{"Server is stopping", kserve.NotReady},
	{"Server exiting", kserve.NotReady},
	{"GRPC server is shutting down", kserve.NotReady},
	{"is restricted, expecting header", kserve.Denied},
	{"Request for unknown model", kserve.NotFound},
	{"shared memory region '", kserve.AlreadyExists},
	{"Unable to find system shared memory region", kserve.NotFound},
	{"Unable to find cuda shared memory region", kserve.NotFound},
	{"message larger than max", kserve.TooLarge},
	{"message after decompression larger than max", kserve.TooLarge},
	{"exceeds the maximum allowed", kserve.TooLarge},
}

// invalidRequestPhrases are Triton's words for a request that does not fit its model. They count only where there is no status.
var invalidRequestPhrases = []string{
	"unexpected shape for input", "unexpected inference input", "unexpected inference output", "inputs but got", "data-type is",
	"batch-size must be", "batch size does not match", "must specify the START flag", "must specify a non-zero or non-empty correlation ID",
}

// nestedModelPhrases are Triton's words around the error of a model that another has called, which means that the caller has run.
var nestedModelPhrases = []string{
	"in ensemble '", "Failed to process the request", "Error when running inference", "Failed for execute the inference",
}

func containsAny(message string, texts []string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(message, text) })
}

// serverError returns the error for a failure that a server reported. code is the one for its status, or OK for a status
// that the tables lack.
func serverError(code kserve.Code, message string) error {
	const longest = 4 << 10
	if len(message) > longest {
		message = message[:longest] + "..."
	}
	if code == kserve.OK {
		code = kserve.Unknown
	}
	notRun := false
	if code != kserve.Internal { // an internal error is in a model's own words, which may quote anything
		if known, found := codeOfPhrase(message); found {
			code = known
			// With TooLarge, it may be the reply that is too large.
			notRun = code != kserve.TooLarge && !containsAny(message, nestedModelPhrases)
		}
	}
	if code == kserve.Unknown && containsAny(message, invalidRequestPhrases) {
		code = kserve.Invalid
	}
	return &kserve.Error{Code: code, Message: strings.ToValidUTF8(message, "?"), NotRun: notRun}
}

// codeOfPhrase returns the code of the first of the phrases that a message has.
func codeOfPhrase(message string) (_ kserve.Code, found bool) {
	for _, phrase := range phrases {
		if phrase.code == kserve.AlreadyExists && !strings.HasSuffix(message, "already in manager") {
			continue // other messages name a region too
		}
		if strings.Contains(message, phrase.text) {
			return phrase.code, true
		}
	}
	return kserve.OK, false
}

// connectionError returns the error for a call that got no answer, or only part of one.
func connectionError(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return contextError(ctx.Err())
	}
	return &kserve.Error{Code: kserve.Unreachable, Message: "the connection failed", Cause: cause, NotRun: neverConnected(cause)}
}

func neverConnected(cause error) bool {
	if failed, ok := errors.AsType[*net.OpError](cause); ok {
		return failed.Op == "dial"
	}
	return cause != nil && strings.Contains(cause.Error(), "transport: Error while dialing") // gRPC keeps only the words
}

// contextError returns the error for a call whose context ended with err.
func contextError(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return &kserve.Error{Code: kserve.Timeout, Message: "the server did not answer in time", Cause: err}
	}
	return &kserve.Error{Code: kserve.Canceled, Message: "the call was given up", Cause: err}
}

func badReply(format string, args ...any) error {
	return kserve.Errorf(kserve.BadReply, "the server's reply is malformed: "+format, args...)
}
