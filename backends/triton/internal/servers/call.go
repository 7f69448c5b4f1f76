package servers

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
)

// deadlineSlack is how long before the caller's deadline a server's timeout is taken for that deadline.
const deadlineSlack = 50 * time.Millisecond

// Call is one inference.
type Call struct {
	// Request needs no model and version, which are filled in for each server.
	Request *kserve.Request
	Policy  pool.Policy
	// OnResponse, which a decoupled model needs, takes the responses as they come. Its error ends the call, and is
	// returned. Once it has been called, no other server is tried.
	OnResponse func(*kserve.Response) error
	// Report, if not nil, has the call's attempts and network time added to it.
	Report *batch.Report
}

type (
	reply   = pool.Reply[*kserve.Response]
	outcome = pool.Outcome[*replica, *kserve.Response]
)

// Infer runs a call that is no part of a sequence. Its errors are fit for a caller to read.
// For a decoupled model, the response is nil.
func (t *Target) Infer(ctx context.Context, call Call) (*kserve.Response, error) {
	result, found := pool.Do(ctx, &targetCall{Call: call, target: t}, call.Policy)
	if !found {
		return nil, t.Unavailable()
	}
	call.addToReport(result)
	if result.Err == nil {
		return result.Response, nil
	}

	err := t.callerError(ctx, result)
	code := dag.CodeOf(err)
	invitesRetry := code == dag.Unavailable || code == dag.Overloaded // callers and fallbacks send such a call again
	if invitesRetry && call.Policy.AtMostOnce && !result.Failure.NotRun && !result.Committed {
		return nil, dag.Errorf(dag.Internal,
			"the call of model %q failed and may have run, so it is not sent again: the step is not pure", t.model)
	}
	return nil, err
}

func (c *Call) addToReport(result outcome) {
	if c.Report == nil {
		return
	}
	server := result.Replica.server
	c.Report.Attempts += result.Attempts
	c.Report.Server = server.Name()
	c.Report.Network += min(result.Took, server.RoundTrip())
}

// targetCall implements pool.Call.
type targetCall struct {
	Call
	target *Target
}

func (c *targetCall) Replicas() []*replica { return c.target.View().newest }

func (c *targetCall) Send(ctx context.Context, r *replica, progress *pool.Progress) reply {
	ctx = withTraceHeader(ctx)
	request := *c.Request
	request.Model = c.target.model
	request.Version = r.version
	if r.signature.Decoupled {
		return r.stream(ctx, &request, c.OnResponse, progress)
	}
	response, err := r.server.inferWithGrace(ctx, r.signature, &request)
	if err == nil {
		err = r.signature.checkResponse(&request, response)
	}
	return reply{Response: response, Err: err, MayBeShared: r.mayShare(err)}
}

// withTraceHeader returns a context whose calls carry the trace on to the server, whether it is sampled or not.
func withTraceHeader(ctx context.Context) context.Context {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx
	}
	header := http.Header{}
	// A batch serves several callers, so the baggage of one stays behind.
	otel.GetTextMapPropagator().Inject(baggage.ContextWithoutBaggage(ctx), propagation.HeaderCarrier(header))
	return client.WithHeader(ctx, header)
}

// callerError turns a failed outcome into an error for the caller, with no address in it.
func (t *Target) callerError(ctx context.Context, result outcome) error {
	// The server has the caller's deadline too, and may be the first to see it pass.
	deadline, hasDeadline := ctx.Deadline()
	if hasDeadline && kserve.CodeOf(result.Err) == kserve.Timeout && time.Until(deadline) < deadlineSlack {
		<-ctx.Done()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if result.ConsumerFailed {
		return result.Err
	}
	if class := result.Failure.Class; class == pool.Unreachable || class == pool.Missing {
		if result.Committed {
			return dag.Errorf(dag.Unavailable, "the server of model %q was lost in the middle of the answer", t.model)
		}
		return t.Unavailable()
	}
	failure, ok := errors.AsType[*kserve.Error](result.Err)
	if !ok {
		return result.Err // a panic, which has no more to say
	}

	code := dag.Internal
	switch failure.Code {
	case kserve.Denied:
		return dag.Errorf(dag.Unavailable, "the server of model %q refuses the gateway's credentials", t.model)
	case kserve.Overloaded:
		return dag.Errorf(dag.Overloaded, "the queue of model %q is full on its server: try again later", t.model)
	case kserve.Timeout:
		return dag.Errorf(dag.Timeout, "model %q did not answer in time", t.model)
	case kserve.Invalid, kserve.Unsupported:
		code = dag.Invalid
	case kserve.TooLarge:
		code = dag.TooLarge
	}
	// Further lines are a Python model's traceback, with the server's paths.
	firstLine, _, _ := strings.Cut(failure.Message, "\n")
	forLog := dag.Errorf(code, "model %q: %s", t.model, failure.Message)
	err := dag.Conceal(forLog, "model %q: %.1000s", t.model, result.Replica.server.Redact(firstLine))
	if result.Refused {
		return retry.Refusal(err)
	}
	return err
}
