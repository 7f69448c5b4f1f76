package triton_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// wire passes connections on to a real server, counts what goes there, and can cut them.
type wire struct {
	address          string
	made, open, sent atomic.Int64
	// cutAt, if not nil, cuts each connection that is about to send these bytes.
	cutAt atomic.Pointer[string]
	down  atomic.Bool
	conns sync.Map
}

func wireTo(t *testing.T, server string) *wire {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	w := &wire{address: listener.Addr().String()}
	t.Cleanup(func() { _ = listener.Close(); w.cut() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go w.carry(near, server)
		}
	}()
	return w
}

func (w *wire) carry(near net.Conn, server string) {
	defer func() { _ = near.Close() }()
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer func() { _ = far.Close() }()
	w.made.Add(1)
	w.open.Add(1)
	defer w.open.Add(-1)
	w.conns.Store(near, nil)
	go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
	for buffer := make([]byte, 64<<10); err == nil && !w.down.Load(); {
		var n int
		n, err = near.Read(buffer)
		if mark := w.cutAt.Load(); mark != nil && strings.Contains(string(buffer[:n]), *mark) {
			w.cutAt.Store(nil)
			return
		}
		w.sent.Add(int64(n))
		_, _ = far.Write(buffer[:n])
	}
}

func (w *wire) cut() {
	for conn := range w.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}

// identity writes a certificate that is its own authority, and its key.
func identity(t *testing.T, name string) (certFile, keyFile string) {
	t.Helper()
	write := func(kind string, der []byte, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return testenv.File(t, name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{
		DNSNames: []string{name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	template.Subject.CommonName = name
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	certFile = write("CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(key)
	return certFile, write("PRIVATE KEY", der, err)
}

func compile(t *testing.T, file string, previous *dag.Set) (*dag.Set, *dag.Plan) {
	t.Helper()
	set, main, faults := tuttifile.Compile(t.Context(), "test.yaml", []byte(file), kinds,
		dag.Options{Files: &files.Finder{}, Previous: previous})
	if err := faults.Err(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	if err := set.Open(t.Context(), set.Plans()...); err != nil {
		t.Fatal(err)
	}
	plan, _ := set.Plan(main)
	return set, plan
}

func TestMutualTLSOverGRPC(t *testing.T) {
	serverCert, serverKey := identity(t, "triton.test")
	cert, key := identity(t, "tutti.test")
	server := testenv.Triton(t, testenv.TritonModels(), append(testenv.Load("echo"), "--grpc-use-ssl=true", "--grpc-use-ssl-mutual=true",
		"--grpc-server-cert="+serverCert, "--grpc-server-key="+serverKey, "--grpc-root-cert="+cert)...)
	file := func(keys string) string {
		return echo(on("grpcs://"+server.GRPC)+fmt.Sprintf(", tls: {ca: %q, %s}", serverCert, keys), "")
	}
	own := fmt.Sprintf("cert: %q, key: %q", cert, key)
	set, plan := compile(t, file(own+", server_name: triton.test"), nil)
	dagtest.Expect(t, plan, `{"text": "a"}`, `{"echo": "a"}`)
	for keys, why := range map[string]string{own: "certificate", "server_name: triton.test": "connection failed"} {
		set, plan := compile(t, file(keys), nil)
		expectCode(t, plan.Pending(), dag.Unavailable, `model "echo"`)
		if status := remote.Status(t.Context(), set)[0].Servers[0]; status.Up || !strings.Contains(status.Error, why) {
			t.Errorf("with %s: %+v", keys, status)
		}
	}
	// A reload reads a certificate that has changed: here, to one that the server does not trust.
	otherCert, otherKey := identity(t, "other.test")
	for from, to := range map[string]string{otherCert: cert, otherKey: key} {
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
	}
	_, plan = compile(t, file(own+", server_name: triton.test"), set)
	expectCode(t, plan.Pending(), dag.Unavailable, `model "echo"`)
}

func TestCompression(t *testing.T) {
	server := first.Get(t)
	long := strings.Repeat("tutti ", 50_000)
	for scheme, address := range map[string]string{"grpc://": server.GRPC, "http://": server.HTTP} {
		for _, keys := range []string{"", ", compression: gzip", ", compression: deflate"} {
			w := wireTo(t, address)
			dagtest.Expect(t, open(t, echo(on(scheme+w.address)+keys, "")), `{"text": "`+long+`"}`, `{"echo": "`+long+`"}`)
			if sent := int(w.sent.Load()); (sent < len(long)/2) != (keys != "") {
				t.Errorf("%s%s: %d bytes were sent for a text of %d", scheme, keys, sent, len(long))
			}
		}
	}
}

func TestReloadKeepsConnections(t *testing.T) {
	w := wireTo(t, first.Get(t).GRPC)
	pool := on("grpc://" + w.address)
	old, _ := compile(t, echo(pool, ""), nil)
	if _, _, faults := tuttifile.Compile(t.Context(), "test.yaml", []byte(echo(pool, "bytes: eco")), kinds,
		dag.Options{Previous: old}); faults.Err() == nil {
		t.Fatal("a broken config was taken")
	}
	kept, plan := compile(t, config(pool, "text: string", "model: version", "v: m.version"), old)
	_ = old.Close()
	dagtest.Expect(t, plan, `{"text": "a"}`, `{"v": 2}`)
	if w.made.Load() != 1 {
		t.Errorf("%d connections were made, want the first one to be kept", w.made.Load())
	}
	changed, later := compile(t, echo(pool+", eject_for: 1s", ""), kept)
	dagtest.Expect(t, plan, `{"text": "a"}`, `{"v": 2}`)
	_ = kept.Close()
	eventually(t, "only the new pool's connection is left", func() bool { return w.made.Load() == 2 && w.open.Load() == 1 })
	dagtest.Expect(t, later, `{"text": "a"}`, `{"echo": "a"}`)
	_ = changed.Close()
	eventually(t, "no connection is left", func() bool { return w.open.Load() == 0 })
}

func TestStatus(t *testing.T) {
	server := first.Get(t)
	gone := closedPort(t)
	set, _ := compile(t, config(on("grpc://"+server.GRPC, "http://"+server.HTTP+"/?key=secret", gone)+", expose: [version]",
		"n: int32", "model: count", "i: m.i"), nil)
	got := remote.Status(t.Context(), set)
	for i := range got[0].Servers {
		s := &got[0].Servers[i]
		if s.Up != (s.RoundTrip > 0) || s.Up != (s.Error == "") {
			t.Errorf("%+v", s)
		}
		s.RoundTrip = 0
		s.Error = ""
	}
	models := func(count string) []remote.ModelStatus {
		return []remote.ModelStatus{
			{Name: "count", Version: "1", State: count}, {Name: "version", Version: "1", State: "ready"},
			{Name: "version", Version: "2", State: "ready"},
		}
	}
	want := []remote.PoolStatus{{Name: "p", Servers: []remote.ServerStatus{
		{Address: "grpc://" + server.GRPC, Up: true, Models: models("ready")},
		{Address: "http://" + server.HTTP, Up: true, Models: models("unused")},
		{Address: gone, Models: []remote.ModelStatus{}},
	}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf(" got %+v\nwant %+v", got, want)
	}
}
