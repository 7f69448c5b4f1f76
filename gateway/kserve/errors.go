package kserve

import (
	"context"
	"log/slog"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	wire "github.com/tutti-gateway/tutti/kserve"
)

// What Triton offers and tutti does not.
var (
	errSharedMemory = unsupportedf("tutti does not offer shared memory: send the data in the message")
	errSettings     = unsupportedf("tutti has no trace or log settings to read or change while it runs")
)

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }

func unsupportedf(format string, args ...any) error {
	return dag.Errorf(dag.Unsupported, format, args...)
}

// wireCodes has the service's code for each way in which reading a request, or writing its answer, can fail by the
// caller's fault.
var wireCodes = map[wire.Code]dag.Code{
	wire.Invalid:     dag.Invalid,
	wire.TooLarge:    dag.TooLarge,
	wire.Unsupported: dag.Unsupported,
	wire.Timeout:     dag.Timeout,
	wire.Unreachable: dag.Canceled,
}

// fromWireError gives an error of the wire format the service's code, and drops its cause, which may name an address.
// Any other error is returned as it is.
func fromWireError(err error) error {
	wireErr, ok := err.(*wire.Error) //nolint:errorlint // where a step has wrapped one, the step's code and text hold
	if !ok {
		return err
	}
	return dag.Errorf(wireCodes[wireErr.Code], "%s", wireErr.Message)
}

// errorMessage returns the text that a caller gets for an error of the wire format or of the service.
func errorMessage(err error) string { return web.ShortMessage(fromWireError(err)) }

// toStatus returns the status that a caller gets for an error, and logs the error if it is the server's fault.
func toStatus(ctx context.Context, err error) *status.Status {
	code := gateway.GRPCCode(fromWireError(err))
	if code == codes.Internal {
		// The text of a model's error may quote its input, so only the caller gets that text.
		slog.ErrorContext(ctx, "a request failed", "route", "v2", "step", dag.StepOf(err))
	}
	return status.New(code, errorMessage(err))
}
