// Package kserve is the pair of doors that speak the KServe v2 protocol as Triton does, over HTTP and over gRPC.
//
// Both show each ensemble as a model that batches, and beside them the models of a Triton repository and of exposed pools.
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

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }

func unsupportedf(format string, args ...any) error {
	return dag.Errorf(dag.Unsupported, format, args...)
}

// wireCodes are the ways in which reading a request or writing its answer can fail by the caller's fault.
var wireCodes = map[wire.Code]dag.Code{
	wire.Invalid: dag.Invalid, wire.TooLarge: dag.TooLarge, wire.Unsupported: dag.Unsupported,
	wire.Timeout: dag.Timeout, wire.Unreachable: dag.Canceled,
}

// coded gives an error of the wire format the service's code, and drops its cause, which may name an address.
func coded(err error) error {
	if own, ok := err.(*wire.Error); ok { //nolint:errorlint // where a step has wrapped one, the step's code and words hold
		return dag.Errorf(wireCodes[own.Code], "%s", own.Message)
	}
	return err
}

// What Triton offers and tutti does not.
var (
	errSharedMemory = unsupportedf("tutti does not offer shared memory: send the data in the message")
	errSettings     = unsupportedf("tutti has no trace or log settings to read or change while it runs")
)

// refusal is an error as it goes in a status or on a stream.
type refusal struct {
	grpc    codes.Code
	message string
}

// refuse words an error, and logs it if it is the server's fault.
func refuse(ctx context.Context, err error) refusal {
	r := word(err)
	if r.grpc == codes.Internal {
		// A model's own words may quote its input, so only the caller gets them.
		slog.ErrorContext(ctx, "a request failed", "route", "v2", "step", dag.StepOf(err))
	}
	return r
}

// word takes an error of the wire format or of the service.
func word(err error) refusal {
	err = coded(err)
	return refusal{gateway.GRPCCode(err), web.Words(err)}
}

func (r refusal) status() error { return status.Error(r.grpc, r.message) }
