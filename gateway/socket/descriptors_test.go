package socket

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/types/known/emptypb"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func listenWith(t *testing.T, d *Descriptors) net.Listener {
	t.Helper()
	l := d.Listener(must(net.Listen("tcp", "127.0.0.1:0")))
	t.Cleanup(func() {
		_ = l.Close()
		d.Close()
	})
	return l
}

// connect returns the server's end of a new connection.
func connect(t *testing.T, l net.Listener) net.Conn {
	t.Helper()
	client := must(net.Dial("tcp", l.Addr().String()))
	server := must(l.Accept())
	t.Cleanup(func() {
		_ = client.Close()
		_ = server.Close()
	})
	return server
}

func isOpen(c net.Conn) bool { return c.SetDeadline(time.Time{}) == nil }

func countConns(d *Descriptors) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.conns)
}

// shedUntil sheds until no more than some connections are left.
func shedUntil(t *testing.T, d *Descriptors, left int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); countConns(d) > left; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d connections stay, want %d", countConns(d), left)
		}
		d.shed()
	}
}

func TestPastTheirShareTheConnectionsThatAreIdleLongestAreClosed(t *testing.T) {
	d := newDescriptors(32)
	listeners := []net.Listener{listenWith(t, d), listenWith(t, d)}
	conns := make([]net.Conn, d.maxConns())
	for i := range conns {
		conns[i] = connect(t, listeners[i%2])
		BeginRequest(conns[i])
		if i > 0 { // the first stays busy
			EndRequest(conns[i])
		}
	}
	must(conns[1].Write([]byte("used again")))
	newest := connect(t, listeners[0])

	// One is past the share, and two more make room.
	for deadline := time.Now().Add(time.Minute); isOpen(conns[4]) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	for i, c := range append(conns, newest) {
		if want := i < 2 || i > 4; isOpen(c) != want {
			t.Errorf("connection %d is open: %t", i, !want)
		}
	}
}

func TestAnHTTPConnectionIsKeptOnlyDuringARequest(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP/1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			d := newDescriptors(1000)
			entered := make(chan struct{})
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				entered <- struct{}{}
				<-entered
				_, _ = io.WriteString(w, "done")
			}))
			server.Listener = Listener(d.Listener(server.Listener))
			server.EnableHTTP2 = http2
			Watch(server.Config)
			server.StartTLS()
			defer d.Close()
			defer server.Close()

			go func() {
				<-entered
				defer close(entered)
				silent := must(net.Dial("tcp", server.Listener.Addr().String()))
				defer func() { _ = silent.Close() }()
				for d.accepts.Load() < 2 || countConns(d) > 1 {
					d.shed()
					time.Sleep(time.Millisecond)
				}
			}()
			reply, err := server.Client().Get(server.URL)
			if err != nil {
				t.Fatal(err)
			}
			if body := must(io.ReadAll(reply.Body)); string(body) != "done" || reply.Body.Close() != nil {
				t.Errorf("got %q", body)
			}
			shedUntil(t, d, 0)
		})
	}
}

func TestAGRPCConnectionIsKeptDuringACallButNotForAWatchOfHealth(t *testing.T) {
	d := newDescriptors(1000)
	l := listenWith(t, d)
	answer := func(_ any, stream grpc.ServerStream) error {
		time.Sleep(grace)
		d.shed()
		return stream.SendMsg(&emptypb.Empty{})
	}
	server := grpc.NewServer(d.GRPCOption(), grpc.UnknownServiceHandler(answer))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(l) }()
	defer server.Stop()
	client := must(grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer func() { _ = client.Close() }()

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	watch := must(grpc_health_v1.NewHealthClient(client).Watch(ctx, &grpc_health_v1.HealthCheckRequest{}))
	must(watch.Recv())
	if err := client.Invoke(ctx, "/model/Infer", &emptypb.Empty{}, &emptypb.Empty{}); err != nil {
		t.Fatal(err)
	}
	shedUntil(t, d, 0)
}
