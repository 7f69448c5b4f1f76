package e2e_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

const fewDescriptors = 64

// serveWithFewDescriptors returns a server, and the addresses of its ports by their flags.
func serveWithFewDescriptors(t *testing.T) (*server, map[string]string) {
	t.Helper()
	config := "version: 1\nensembles:\n  e: {inputs: {text: string}, steps: [{name: c, kind: clean}], outputs: {t: c.text}}\n"
	s := serve(t, testenv.File(t, "c.yaml", config), "--metrics", "127.0.0.1:0", "--mqtt", "127.0.0.1:0", "--body-timeout", "10m")
	if err := unix.Prlimit(s.cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: fewDescriptors, Max: fewDescriptors}, nil); err != nil {
		t.Fatal(err)
	}
	metrics := regexp.MustCompile(` metrics=(\S+)`).FindStringSubmatch(s.log())[1]
	return s, map[string]string{"http": strings.TrimPrefix(s.url, "http://"), "grpc": s.grpc, "metrics": metrics, "mqtt": s.mqtt()}
}

// holdConnection sends some bytes, and keeps the connection until the test ends.
func holdConnection(t *testing.T, address, sent string) net.Conn {
	t.Helper()
	c, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	context.AfterFunc(t.Context(), func() { _ = c.Close() })
	_ = c.SetDeadline(time.Now().Add(time.Minute))
	if _, err := io.WriteString(c, sent); err != nil {
		t.Fatal(err)
	}
	return c
}

// expectProbes asks again where a connection was shed before its request came, as it may be on a busy machine.
func expectProbes(t *testing.T, s *server, addresses map[string]string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, port := range []string{"http", "metrics"} {
		eventually(t, "the probe on the port of "+port+" passes", func() bool {
			r, _ := (&server{url: "http://" + addresses[port]}).send(ctx, http.MethodGet, "/v2/health/live", "")
			return r.status == http.StatusOK
		})
	}
	client, err := grpc.NewClient(s.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	eventually(t, "gRPC's probe passes", func() bool {
		_, err := grpc_health_v1.NewHealthClient(client).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
		return err == nil
	})
	eventually(t, "the log says why", func() bool { return strings.Contains(s.log(), "too many open files") })
}

func TestIdleConnectionsOfAnyPortMakeRoomForCallers(t *testing.T) {
	const mqttConnect = "\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"
	for name, c := range map[string]struct{ port, sent string }{
		"silent HTTP":    {"http", ""},
		"half a header":  {"http", "GET /v2/hea"},
		"kept alive":     {"http", "GET /v2/health/live HTTP/1.1\r\nHost: localhost\r\n\r\n"},
		"silent metrics": {"metrics", ""},
		"silent gRPC":    {"grpc", ""},
		"idle gRPC":      {"grpc", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"},
		"silent MQTT":    {"mqtt", ""},
		"idle MQTT":      {"mqtt", mqttConnect},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, addresses := serveWithFewDescriptors(t)
			began := time.Now()
			first := holdConnection(t, addresses[c.port], c.sent)
			for range 2 * fewDescriptors {
				holdConnection(t, addresses[c.port], c.sent)
			}
			if _, err := io.Copy(io.Discard, first); os.IsTimeout(err) {
				t.Error("the oldest connection stays")
			}
			expectProbes(t, s, addresses)
			eventually(t, "a request is answered", func() bool {
				r, _ := s.send(t.Context(), http.MethodPost, "/predict/e", `{"text": "a"}`)
				return r.status == http.StatusOK
			})
			if lines := strings.Count(s.log(), "too many open files"); lines > 1+int(time.Since(began)/(10*time.Second)) {
				t.Errorf("the log has %d such lines", lines)
			}
		})
	}
}

func TestProbesPassWhileRequestsHoldAllDescriptors(t *testing.T) {
	s, addresses := serveWithFewDescriptors(t)
	const header = "POST /predict/e HTTP/1.1\r\nHost: localhost\r\nX-Api-Key: " + serverToken +
		"\r\nExpect: 100-continue\r\nContent-Type: application/json\r\nContent-Length: 13\r\n\r\n"
	status := func(c net.Conn) string {
		line, _ := bufio.NewReader(c).ReadString('\n')
		return line
	}
	var admitted []net.Conn
	for refusals := 0; refusals < fewDescriptors/4; {
		c := holdConnection(t, addresses["http"], header)
		switch line := status(c); {
		case strings.Contains(line, "100"):
			admitted = append(admitted, c)
		case strings.Contains(line, "429"):
			refusals++
		case line != "": // which a connection gets that was shed before its request came
			t.Fatalf("got %q", line)
		}
	}
	expectProbes(t, s, addresses)

	for i, c := range admitted {
		_, _ = io.WriteString(c, `{"text": "a"}`)
		if line := status(c); !strings.Contains(line, "200") {
			t.Errorf("request %d of %d got %q", i, len(admitted), line)
		}
	}
}
