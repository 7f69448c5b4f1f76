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

// Middleware gives each HTTP request its span. With no exporter it only passes the caller's context on.
// Probes, scrapes and the console's polls, which are all GETs, get none. The service has the metrics of all doors.
func (t *Telemetry) Middleware() []gin.HandlerFunc {
	switch {
	case t.disabled:
		return nil
	case t.tracing:
		return []gin.HandlerFunc{otelgin.Middleware("", otelgin.WithMeterProvider(noop.NewMeterProvider()),
			otelgin.WithFilter(func(r *http.Request) bool { return r.Method == http.MethodPost }))}
	}
	propagator := otel.GetTextMapPropagator()
	var names []string
	for _, field := range propagator.Fields() {
		names = append(names, http.CanonicalHeaderKey(field))
	}
	return []gin.HandlerFunc{func(c *gin.Context) {
		if r := c.Request; slices.ContainsFunc(names, func(name string) bool { return r.Header[name] != nil }) {
			c.Request = r.WithContext(propagator.Extract(r.Context(), propagation.HeaderCarrier(r.Header)))
		}
	}}
}

// GRPCOptions are to gRPC what Middleware is to HTTP.
func (t *Telemetry) GRPCOptions() []grpc.ServerOption {
	switch {
	case t.disabled:
		return nil
	case t.tracing:
		works := func(info *stats.RPCTagInfo) bool {
			return slices.ContainsFunc([]string{"Infer", "oad", "/predict"}, func(end string) bool { return strings.HasSuffix(info.FullMethodName, end) })
		}
		handler := otelgrpc.NewServerHandler(otelgrpc.WithMeterProvider(noop.NewMeterProvider()), otelgrpc.WithFilter(works))
		return []grpc.ServerOption{grpc.StatsHandler(discreet{handler})}
	}
	return []grpc.ServerOption{grpc.StatsHandler(relay{otel.GetTextMapPropagator()})}
}

// discreet keeps an error's words out of its span, since they may quote a user's text.
type discreet struct{ stats.Handler }

func (h discreet) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if end, ok := event.(*stats.End); ok && end.Error != nil {
		bare := *end
		code := status.Code(end.Error)
		bare.Error, event = status.Error(code, code.String()), &bare
	}
	h.Handler.HandleRPC(ctx, event)
}

// relay takes the caller's context in, and records nothing.
type relay struct{ propagation.TextMapPropagator }

func (r relay) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	return r.Extract(ctx, incoming{ctx: ctx})
}

func (relay) HandleRPC(context.Context, stats.RPCStats) {}

func (relay) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (relay) HandleConn(context.Context, stats.ConnStats) {}

type incoming struct {
	propagation.MapCarrier
	ctx context.Context
}

func (c incoming) Get(key string) string {
	return strings.Join(metadata.ValueFromIncomingContext(c.ctx, key), ",")
}
