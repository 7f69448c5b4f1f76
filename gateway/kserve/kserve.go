// Package kserve is the pair of doors that speak the KServe v2 protocol as Triton does, over HTTP and over gRPC.
//
// Both show each ensemble as a model that batches, and beside them the models of a Triton repository and of exposed pools.
package kserve

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	wire "github.com/tutti-gateway/tutti/kserve"
)

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }

// coded keeps the code of an error of the wire format on its way out through a step.
func coded(err error) error {
	if wire.CodeOf(err) == wire.Invalid {
		return invalidf("%w", err)
	}
	return err
}

// What Triton offers and tutti does not.
var (
	errSharedMemory = wire.Errorf(wire.Unsupported, "tutti does not offer shared memory: send the data in the message")
	errSettings     = wire.Errorf(wire.Unsupported, "tutti has no trace or log settings to read or change while it runs")
)

// maxMessageBytes keeps an error, once escaped, within the 8 KiB of trailers that gRPC clients accept.
const maxMessageBytes = 2000

// refusal is an error as callers get it.
type refusal struct {
	http    int
	grpc    codes.Code
	message string
}

// refuse words an error, and logs it if it is the server's fault.
func refuse(ctx context.Context, err error) refusal {
	r := word(err)
	if r.http == http.StatusInternalServerError {
		// A model's own words may quote its input, so only the caller gets them.
		slog.ErrorContext(ctx, "a request failed", "route", "v2", "step", dag.StepOf(err))
	}
	return r
}

// word takes an error of the wire format or of the service.
func word(err error) refusal {
	r := refusal{gateway.HTTPStatus(err), gateway.GRPCCode(err), err.Error()}
	if own, ok := err.(*wire.Error); ok { //nolint:errorlint // where a step has wrapped one, the step's code and words hold
		r = refusal{own.Code.HTTP(), own.Code.GRPC(), own.Message} // without the cause, which may name an address
	}
	if len(r.message) > maxMessageBytes {
		r.message = r.message[:maxMessageBytes] + "..."
	}
	r.message = strings.ToValidUTF8(r.message, "?")
	return r
}

func (r refusal) status() error { return status.Error(r.grpc, r.message) }
