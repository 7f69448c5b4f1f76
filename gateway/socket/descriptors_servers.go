package socket

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"
)

// trackedOf returns what Descriptors has accepted below a connection, or nil.
func trackedOf(c net.Conn) *trackedConn {
	switch c := c.(type) {
	case *trackedConn:
		return c
	case *conn:
		return trackedOf(c.stream)
	case *tls.Conn:
		return trackedOf(c.NetConn())
	}
	return nil
}

// BeginRequest keeps a connection from being shed until EndRequest, or closes it if it is only for probes.
// Both do nothing for a connection that is not from Descriptors.Listener.
func BeginRequest(c net.Conn) {
	tracked := trackedOf(c)
	if tracked == nil {
		return
	}
	tracked.requests.Add(1)
	if tracked.isOnlyForProbes() {
		_ = tracked.Close() // its server may have done so
	}
}

// EndRequest must follow each BeginRequest.
func EndRequest(c net.Conn) {
	if tracked := trackedOf(c); tracked != nil {
		tracked.touch()
		tracked.hasServed.Store(true)
		tracked.requests.Add(-1)
	}
}

type trackedKey struct{}

// Watch has an HTTP server report its requests. It sets ConnState, and wraps the server's Handler and ConnContext.
func Watch(server *http.Server) {
	server.ConnState = func(c net.Conn, state http.ConnState) {
		tracked := trackedOf(c)
		switch {
		case tracked == nil:
		case state == http.StateActive: // which a connection is only once it has sent a whole header
			tracked.requests.Store(1)
		case state == http.StateIdle:
			tracked.hasServed.Store(true)
			tracked.requests.Store(0)
		}
	}

	inner := server.ConnContext
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if tracked := trackedOf(c); tracked != nil && tracked.isOnSpare {
			ctx = context.WithValue(ctx, trackedKey{}, tracked)
		}
		if inner == nil {
			return ctx
		}
		return inner(ctx, c)
	}
	server.Handler = refuseOnSpares(server.Handler)
}

// refuseOnSpares lets a spare descriptor serve only a request that has no body, as probes and scrapes are.
func refuseOnSpares(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tracked, isOnSpare := r.Context().Value(trackedKey{}).(*trackedConn)
		if !isOnSpare || r.ContentLength == 0 || !tracked.isOnlyForProbes() {
			next.ServeHTTP(w, r)
			return
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(grace)) // net/http would wait for the whole body
		w.Header().Set("Connection", "close")
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
		_, _ = io.WriteString(w, `{"error":"the server has too many open files"}`) // it fails only for a caller who has left
	})
}

// GRPCOption has a gRPC server report its calls.
func (d *Descriptors) GRPCOption() grpc.ServerOption { return grpc.StatsHandler(grpcWatcher{d}) }

type grpcWatcher struct{ descriptors *Descriptors }

func (g grpcWatcher) TagConn(ctx context.Context, info *stats.ConnTagInfo) context.Context {
	g.descriptors.mu.Lock()
	defer g.descriptors.mu.Unlock()
	if tracked := g.descriptors.conns[info.RemoteAddr]; tracked != nil {
		return context.WithValue(ctx, trackedKey{}, tracked)
	}
	return ctx
}

// TagRPC leaves out probes, and gRPC's own services, whose streams may stay open for ever.
func (grpcWatcher) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	method := info.FullMethodName
	if strings.HasPrefix(method, "/grpc.") || strings.HasSuffix(method, "/ServerLive") || strings.HasSuffix(method, "Ready") {
		return context.WithValue(ctx, trackedKey{}, nil)
	}
	return ctx
}

func (grpcWatcher) HandleRPC(ctx context.Context, event stats.RPCStats) {
	var report func(net.Conn)
	switch event.(type) {
	case *stats.Begin:
		report = BeginRequest
	case *stats.End:
		report = EndRequest
	default:
		return
	}
	if tracked, ok := ctx.Value(trackedKey{}).(*trackedConn); ok {
		report(tracked)
	}
}

func (grpcWatcher) HandleConn(context.Context, stats.ConnStats) {}
