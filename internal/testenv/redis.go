//go:build unix

package testenv

import (
	"context"
	"fmt"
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
	// Addr is host:port, and stays the same after Restart, which loses the data. URL has the password, if there is one.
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
		if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		err = s.start()
		if !isPortTaken(err) {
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
	replica.awaitReply(t, "master_link_status:up", "info", "replication")
	sentinel := Redis(t, "requirepass watch", "sentinel monitor main 127.0.0.1 "+port(master.Addr)+" 1",
		"sentinel auth-pass main data", "sentinel down-after-milliseconds main 1000", "sentinel failover-timeout main 2000")
	sentinel.awaitReply(t, "master-link-status:ok", "sentinel", "replicas", "main")
	return "redis+sentinel://:data@" + sentinel.Addr + "/main?sentinel_password=watch", master, replica
}

// RedisCluster starts a cluster of three masters.
func RedisCluster(t testing.TB) (url string, nodes []*RedisServer) {
	t.Helper()
	const size, slots = 3, 16384
	var addresses []string
	for i := range size {
		node := Redis(t, "requirepass data", "cluster-enabled yes", "cluster-port FREE")
		node.awaitReply(t, "OK", "cluster", "addslotsrange", i*slots/size, (i+1)*slots/size-1)
		for _, other := range nodes {
			node.awaitReply(t, "OK", "cluster", "meet", "127.0.0.1", port(other.Addr), other.setting(t, "cluster-port"))
		}
		nodes = append(nodes, node)
		addresses = append(addresses, node.Addr)
	}
	for _, node := range nodes {
		node.awaitReply(t, "cluster_state:ok", "cluster", "info")
	}
	return "redis+cluster://:data@" + strings.Join(addresses, ","), nodes
}

// awaitReply repeats a command until its reply contains want.
func (s *RedisServer) awaitReply(t testing.TB, want string, command ...any) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		answer, err := s.Client.Do(context.Background(), command...).Result()
		if strings.Contains(fmt.Sprint(answer), want) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("Redis answers %v with %v (%v), which lacks %q", command, answer, err, want)
		}
	}
}

// setting returns the value of a key of the server's config.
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
	s.signal(syscall.SIGSTOP)
	awaitStopped(s.group)
}

// Thaw undoes Freeze.
func (s *RedisServer) Thaw() { s.signal(syscall.SIGCONT) }

func (s *RedisServer) signal(signal syscall.Signal) {
	if s.group != 0 {
		_ = syscall.Kill(-s.group, signal)
	}
}
