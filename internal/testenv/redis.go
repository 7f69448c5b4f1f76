//go:build unix

package testenv

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// RedisServer is a real Redis on loopback. It starts in a few milliseconds, and ends with its test.
type RedisServer struct {
	// Addr is host:port, the same after Restart, which leaves it empty. URL has the password, if there is one.
	Addr, URL string
	// Client is for a test to look at the server, or to change it.
	Client *redis.Client

	daemon
}

// Redis starts a server, with more lines for its config file, such as "requirepass secret".
// FREE in a line stands for a free port.
func Redis(t testing.TB, lines ...string) *RedisServer {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		Missing(t, "redis-server is not installed")
	}
	config := filepath.Join(t.TempDir(), "redis.conf")
	s := &RedisServer{daemon: daemon{command: []string{"redis-server", config}, ready: "Ready to accept connections"}}
	if slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "sentinel monitor") }) {
		s.command = append(s.command, "--sentinel")
		s.ready = "+monitor"
	}
	t.Cleanup(s.Kill)
	var err error
	for range 5 { // another process may take a port before Redis binds it
		s.Addr = freeAddress(t)
		text := fmt.Sprintf("bind 127.0.0.1\nport %s\ndir %q\nsave \"\"\n%s\n", port(s.Addr), filepath.Dir(config),
			strings.ReplaceAll(strings.Join(lines, "\n"), "FREE", port(freeAddress(t))))
		err = os.WriteFile(config, []byte(text), 0o600)
		if err == nil {
			err = s.start()
		}
		if err == nil || !strings.Contains(err.Error(), "already in use") {
			break
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	options := &redis.Options{Addr: s.Addr, DisableIdentity: true}
	s.URL = "redis://" + s.Addr
	for _, line := range lines {
		if password, ok := strings.CutPrefix(line, "requirepass "); ok {
			options.Password = password
			s.URL = "redis://:" + password + "@" + s.Addr
		}
	}
	s.Client = redis.NewClient(options)
	t.Cleanup(func() { _ = s.Client.Close() })
	return s
}

// RedisTLS starts a server that asks for a client's certificate. Its URL has a TLS port, and names the files.
func RedisTLS(t testing.TB, lines ...string) *RedisServer {
	t.Helper()
	cert, key := selfSigned(t)
	s := Redis(t, append(lines, "tls-port FREE", "tls-cert-file "+cert, "tls-ca-cert-file "+cert, "tls-key-file "+key)...)
	secure := "127.0.0.1:" + s.setting(t, "tls-port")
	s.URL = strings.NewReplacer("redis://", "rediss://", s.Addr, secure).Replace(s.URL) + "?ca=" + cert + "&cert=" + cert + "&key=" + key
	return s
}

// RedisSentinel starts a master, its replica, and a sentinel that puts the replica in its place when the master dies.
func RedisSentinel(t testing.TB) (url string, master, replica *RedisServer) {
	t.Helper()
	master = Redis(t, "requirepass data", "repl-diskless-sync-delay 0")
	replica = Redis(t, "requirepass data", "masterauth data", "replicaof 127.0.0.1 "+port(master.Addr))
	replica.await(t, "master_link_status:up", "info", "replication")
	sentinel := Redis(t, "requirepass watch", "sentinel monitor main 127.0.0.1 "+port(master.Addr)+" 1",
		"sentinel auth-pass main data", "sentinel down-after-milliseconds main 1000", "sentinel failover-timeout main 2000")
	sentinel.await(t, "master-link-status:ok", "sentinel", "replicas", "main")
	return "redis+sentinel://:data@" + sentinel.Addr + "/main?sentinel_password=watch", master, replica
}

// RedisCluster starts a cluster of three masters.
func RedisCluster(t testing.TB) (url string, nodes []*RedisServer) {
	t.Helper()
	const size, slots = 3, 16384
	var addresses []string
	for i := range size {
		node := Redis(t, "requirepass data", "cluster-enabled yes", "cluster-port FREE")
		node.await(t, "OK", "cluster", "addslotsrange", i*slots/size, (i+1)*slots/size-1)
		for _, other := range nodes {
			node.await(t, "OK", "cluster", "meet", "127.0.0.1", port(other.Addr), other.setting(t, "cluster-port"))
		}
		nodes = append(nodes, node)
		addresses = append(addresses, node.Addr)
	}
	for _, node := range nodes {
		node.await(t, "cluster_state:ok", "cluster", "info")
	}
	return "redis+cluster://:data@" + strings.Join(addresses, ","), nodes
}

// await repeats a command until its answer has some words.
func (s *RedisServer) await(t testing.TB, words string, command ...any) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		answer, err := s.Client.Do(context.Background(), command...).Result()
		if strings.Contains(fmt.Sprint(answer), words) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("Redis answers %v with %v (%v), which lacks %q", command, answer, err, words)
		}
	}
}

func (s *RedisServer) setting(t testing.TB, name string) string {
	t.Helper()
	values, err := s.Client.ConfigGet(t.Context(), name).Result()
	if err != nil {
		t.Fatal(err)
	}
	return values[name]
}

// Freeze stops the server and leaves its connections open.
func (s *RedisServer) Freeze() {
	for s.signal(syscall.SIGSTOP); s.group != 0 && runs(s.group); {
		time.Sleep(time.Millisecond)
	}
}

// Thaw undoes Freeze.
func (s *RedisServer) Thaw() { s.signal(syscall.SIGCONT) }

func (s *RedisServer) signal(signal syscall.Signal) {
	if s.group != 0 {
		_ = syscall.Kill(-s.group, signal)
	}
}

func freeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close() //nolint:errcheck // nothing has connected
	return listener.Addr().String()
}

// selfSigned writes a certificate for 127.0.0.1 that is its own authority, and its key.
func selfSigned(t testing.TB) (certFile, keyFile string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	secret, _ := x509.MarshalPKCS8PrivateKey(key) // fails only on a kind of key that it does not know
	write := func(name, kind string, der []byte) string {
		return File(t, name, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return write("cert.pem", "CERTIFICATE", cert), write("key.pem", "PRIVATE KEY", secret)
}
