package telemetry

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"
	"go.opentelemetry.io/contrib/instrumentation/github.com/gin-gonic/gin/otelgin"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
)

// Middleware returns the handlers that give each HTTP request its span. With no exporter they only pass the caller's
// trace context on. Probes, scrapes and the console's polls, which are all GETs, get no span.
// The handlers record no metrics, since the gateway's service does that for all doors.
func (t *Telemetry) Middleware() []gin.HandlerFunc {
	if t.disabled {
		return nil
	}
	if !t.tracing {
		return []gin.HandlerFunc{propagateHTTP(otel.GetTextMapPropagator())}
	}
	isPost := func(r *http.Request) bool { return r.Method == http.MethodPost }
	return []gin.HandlerFunc{
		otelgin.Middleware("", otelgin.WithMeterProvider(noop.NewMeterProvider()), otelgin.WithFilter(isPost)),
	}
}

// propagateHTTP puts the caller's trace context into the context of a request that has one of the propagator's headers.
func propagateHTTP(propagator propagation.TextMapPropagator) gin.HandlerFunc {
	var names []string
	for _, field := range propagator.Fields() {
		names = append(names, http.CanonicalHeaderKey(field))
	}
	return func(c *gin.Context) {
		r := c.Request
		if slices.ContainsFunc(names, func(name string) bool { return r.Header[name] != nil }) {
			c.Request = r.WithContext(propagator.Extract(r.Context(), propagation.HeaderCarrier(r.Header)))
		}
	}
}

// GRPCOptions returns the options that do for a gRPC server what Middleware does for HTTP.
func (t *Telemetry) GRPCOptions() []grpc.ServerOption {
	if t.disabled {
		return nil
	}
	if !t.tracing {
		return []grpc.ServerOption{grpc.StatsHandler(propagateGRPC{otel.GetTextMapPropagator()})}
	}
	handler := otelgrpc.NewServerHandler(otelgrpc.WithMeterProvider(noop.NewMeterProvider()), otelgrpc.WithFilter(isTraced))
	return []grpc.ServerOption{grpc.StatsHandler(redactErrors{handler})}
}

// tracedSuffixes end the names of the gRPC methods that get a span. "oad" ends both ModelLoad and ModelUnload.
var tracedSuffixes = []string{"Infer", "oad", "/predict"}

func isTraced(info *stats.RPCTagInfo) bool {
	return slices.ContainsFunc(tracedSuffixes, func(suffix string) bool {
		return strings.HasSuffix(info.FullMethodName, suffix)
	})
}

// redactErrors keeps an error's message out of its span, since the message may quote a user's text.
type redactErrors struct{ stats.Handler }

func (h redactErrors) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if end, ok := event.(*stats.End); ok && end.Error != nil {
		code := status.Code(end.Error)
		redacted := *end
		redacted.Error = status.Error(code, code.String())
		event = &redacted
	}
	h.Handler.HandleRPC(ctx, event)
}

// propagateGRPC is a stats.Handler that puts the caller's trace context into a call's context, and records nothing.
type propagateGRPC struct{ propagation.TextMapPropagator }

func (p propagateGRPC) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	return p.Extract(ctx, metadataCarrier{ctx: ctx})
}

func (propagateGRPC) HandleRPC(context.Context, stats.RPCStats) {}

func (propagateGRPC) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (propagateGRPC) HandleConn(context.Context, stats.ConnStats) {}

// metadataCarrier lets a propagator read the metadata of an incoming call.
type metadataCarrier struct {
	propagation.MapCarrier // stays empty, and supplies the interface's other methods
	ctx                    context.Context
}

func (c metadataCarrier) Get(key string) string {
	return strings.Join(metadata.ValueFromIncomingContext(c.ctx, key), ",")
}
