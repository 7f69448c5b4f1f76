package cache_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/tutti-gateway/tutti/dag/cache/rediscache"
	"github.com/tutti-gateway/tutti/internal/redisconn"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// patient is for the tests that count on each read, however loaded the machine is.
const patient = "timeout: 30s"

func onRedis(t *testing.T, url, keys string) *gateway {
	t.Helper()
	return open(t, &model{}, config(fmt.Sprintf("redis: %q, %s", url, keys), "cache: true", ""))
}

func connect(t *testing.T, url string) redis.UniversalClient {
	t.Helper()
	client, err := redisconn.Open(url, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { closeAll(t, client) })
	return client
}

func awaitEntries(t *testing.T, client redis.UniversalClient, count int64) {
	t.Helper()
	await(t, fmt.Sprint("Redis has entries: ", count), func() bool {
		all, _ := rediscache.Survey(t.Context(), client, "e")
		return len(all) == 1 && all[0].Entries == count
	})
}

var fresh atomic.Int64

// shares reports whether a gateway with no memory of its own has its new rows from Redis the second time.
func (g *gateway) shares() bool {
	texts := numbered(fmt.Sprintf("t%d-", fresh.Add(1)), 20)
	g.hit(texts)
	time.Sleep(50 * time.Millisecond)
	return g.hit(texts)
}

// spans answers texts under a recorded span, and returns the names and attributes of all that this makes.
func (g *gateway) spans(texts string) string {
	g.t.Helper()
	recorder := tracetest.NewSpanRecorder()
	ctx, root := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("").Start(g.t.Context(), "request")
	request, reply := exchange(texts)
	if got := g.ask(ctx, request); got != reply {
		g.t.Fatalf("got %s, want %s", got, reply)
	}
	root.End()
	g.computed()
	var all strings.Builder
	for _, span := range recorder.Ended() {
		fmt.Fprintf(&all, "\n%s %v %v", span.Name(), span.Status(), span.Events())
		for _, attribute := range span.Attributes() {
			fmt.Fprintf(&all, " %s=%s", attribute.Key, attribute.Value.String())
		}
	}
	return all.String()
}

// asksRedis reports whether a request with new rows reads from Redis at all.
func (g *gateway) asksRedis() bool {
	spans := g.spans(numbered(fmt.Sprintf("t%d-", fresh.Add(1)), 20))
	return strings.Contains(spans, "db.system") || !strings.Contains(spans, "tutti.cache.redis=away")
}

// share checks that one gateway's rows are another's hits, and that Clear reaches the memory of both.
func share(t *testing.T, url string) {
	a := onRedis(t, url, patient)
	b := onRedis(t, url, patient)
	client := connect(t, url)
	known := numbered("t", 1500)
	a.plain(known, known)
	awaitEntries(t, client, 1500)
	b.plain("new "+known, "new")
	awaitEntries(t, client, 1501)
	if removed, err := rediscache.Clear(t.Context(), client, ""); removed != 1501 || err != nil {
		t.Fatalf("%d were removed: %v", removed, err)
	}
	await(t, "the gateways have forgotten", func() bool { return !a.hit("t1") })
	await(t, "the gateways have forgotten", func() bool { return !b.hit("t2") })
}

func TestSingle(t *testing.T) {
	t.Parallel()
	share(t, testenv.Redis(t, "requirepass secret").URL+"/3")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	share(t, testenv.RedisTLS(t, "requirepass secret").URL)
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	url, master, _ := testenv.RedisSentinel(t)
	g := onRedis(t, url, "max_bytes: 0")
	await(t, "the master is used", g.shares)
	master.Kill()
	await(t, "the replica has taken over", g.shares)
	share(t, strings.Replace(url, "/main", "/main/1", 1))
}

func TestCluster(t *testing.T) {
	t.Parallel()
	url, nodes := testenv.RedisCluster(t)
	share(t, url)
	hinted := 0
	for _, node := range nodes {
		if _, err := rediscache.Ping(t.Context(), connect(t, node.URL), time.Minute); strings.Contains(fmt.Sprint(err),
			"redis+cluster://") {
			hinted++
		}
	}
	if hinted != len(nodes)-1 {
		t.Errorf("%d of the nodes that lack the key say that they are a cluster", hinted)
	}
	g := onRedis(t, url, "max_bytes: 0")
	await(t, "the cluster is used", g.shares)
	nodes[1].Freeze()
	await(t, "requests stay away", func() bool { return !g.asksRedis() })
	nodes[1].Thaw()
	await(t, "the cluster is used again", g.shares)
}

func TestOneRoundTrip(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	known := numbered("secret", 99)
	onRedis(t, server.URL, patient).plain(known, known)
	awaitEntries(t, server.Client, 99)
	g := onRedis(t, server.URL, patient)
	server.Client.ConfigResetStat(t.Context())
	spans := g.spans(known + " secret")
	g.plain(known+" secret", "")
	if stats := server.Client.Info(t.Context(), "commandstats").Val(); !strings.Contains(stats, "cmdstat_mget:calls=1,") {
		t.Error(stats)
	}
	for _, part := range []string{"\nmget ", "db.system=redis", "cache.hits=99", "cache.misses=1", "cache.redis_hits=99",
		"cache.outcome=partial", "tutti.rows=1"} {
		if !strings.Contains(spans, part) {
			t.Errorf("the spans lack %q:%s", part, spans)
		}
	}
	if regexp.MustCompile(`(?i)secret|tutti:cache|[0-9a-f]{32}`).MatchString(spans) {
		t.Errorf("the spans have a key or a value:%s", spans)
	}
}

func TestEntries(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	ctx := t.Context()
	first := onRedis(t, server.URL, patient+", ttl: 10m")
	first.plain("a b c d e", "a b c d e")
	closeAll(t, first.set) // which writes what waits
	keys := server.Client.Keys(ctx, "*").Val()
	if len(keys) != 5 || !regexp.MustCompile(`^tutti:cache:e::[0-9a-f]{64}$`).MatchString(keys[0]) {
		t.Fatalf("the keys are %q", keys)
	}
	if ttl := server.Client.TTL(ctx, keys[0]).Val(); ttl > 10*time.Minute || ttl < 5*time.Minute {
		t.Errorf("the entry lives for %s", ttl)
	}
	server.Client.Set(ctx, keys[0], server.Client.Get(ctx, keys[4]).Val(), 0)
	server.Client.SetRange(ctx, keys[1], 14, "?")
	server.Client.Set(ctx, keys[2], "x", 0)
	server.Client.Del(ctx, keys[3])
	server.Client.LPush(ctx, keys[3], "x")
	g := onRedis(t, server.URL, patient+", max_bytes: 0")
	request, reply := exchange("a b c d e")
	if got, computed := g.ask(ctx, request), g.computed(); got != reply || len(strings.Fields(computed)) != 4 {
		t.Errorf("got %s, and computed [%s]", got, computed)
	}
	await(t, "they are mended", func() bool { return g.hit("a b c d e") })
	onRedis(t, server.URL, patient+", salt: x").plain("a", "a")
	onRedis(t, server.URL, patient+", ttl: 1ms").plain("b", "b")
}

func TestReloadKeepsTheConnections(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	section := fmt.Sprintf("redis: %q, %s", server.URL, patient)
	g := open(t, &model{}, config(section, "cache: true", ""))
	before := g.set.Section("cache")
	g.plain("a", "a")
	g.load(config(section, "cache: true", "timeout: 1m"))
	if g.set.Section("cache") != before {
		t.Error("the section was made anew")
	}
	g.plain("a b", "b")
	awaitEntries(t, server.Client, 2)
	writer := func() bool { return strings.Contains(server.Client.ClientList(t.Context()).Val(), " cmd=set ") }
	if !writer() {
		t.Error("the connection that wrote is gone")
	}
	g.load(config("", "cache: true", ""))
	await(t, "the connection is closed", func() bool { return !writer() })
}

func TestOutages(t *testing.T) {
	t.Parallel()
	for name, outage := range map[string]func(*testing.T, *testenv.RedisServer) (end func()){
		"frozen": func(_ *testing.T, s *testenv.RedisServer) func() { s.Freeze(); return s.Thaw },
		"dead":   func(t *testing.T, s *testenv.RedisServer) func() { s.Kill(); return func() { s.Restart(t) } },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t)
			g := onRedis(t, server.URL, "max_bytes: 0")
			await(t, "Redis is used", g.shares)
			end := outage(t, server)
			await(t, "requests stay away", func() bool { return !g.asksRedis() })
			late := onRedis(t, server.URL, "max_bytes: 0")
			if g.asksRedis() || late.asksRedis() {
				t.Error("a request goes to Redis during the outage")
			}
			end()
			await(t, "Redis is used again", g.shares)
			await(t, "a gateway that started without Redis uses it", late.shares)
		})
	}
}

func TestAFrozenRedisLeavesACallerItsTime(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	g := onRedis(t, server.URL, "timeout: 1m")
	server.Freeze()
	defer server.Thaw()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
	defer cancel()
	if request, reply := exchange("a"); g.ask(ctx, request) != reply {
		t.Error("the request failed")
	}
}

func TestPing(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "requirepass secret")
	for keys, want := range map[string]string{
		"": "in process only",
		fmt.Sprintf("redis: %q, %s", server.URL, patient):      "Redis answers in",
		fmt.Sprintf("redis: %q, timeout: 1ns", server.URL):     "the cache's timeout is 1ns",
		fmt.Sprintf(`redis: "redis://:wrong@%s"`, server.Addr): "WRONGPASS",
	} {
		section, _ := open(t, &model{}, config(keys, "", "")).set.Section("cache").(interface {
			Ping(context.Context) (string, error)
		})
		if got := fmt.Sprint(section.Ping(t.Context())); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", keys, got, want)
		}
	}
}

func TestAFullRedisIsStillRead(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t)
	g := onRedis(t, server.URL, patient+", max_bytes: 0")
	g.plain("a", "a")
	awaitEntries(t, server.Client, 1)
	server.Client.ConfigSet(t.Context(), "maxmemory", "1")
	for i := range 5 {
		g.plain("a b", "b")
		await(t, "the write is refused", func() bool {
			return strings.Contains(server.Client.Info(t.Context(), "errorstats").Val(), fmt.Sprintf("OOM:count=%d", i+1))
		})
	}
	server.Client.ConfigSet(t.Context(), "maxmemory", "0")
	await(t, "it is written again", g.shares)
}

// proxy passes on the plainest commands, each after a delay, and hangs up on any other.
func proxy(t *testing.T, to string, delay *atomic.Int64) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var all sync.WaitGroup
	t.Cleanup(func() { closeAll(t, listener); all.Wait() })
	serve := func(client, server net.Conn) {
		defer server.Close() //nolint:errcheck // which ends the copy
		all.Go(func() { _, _ = io.Copy(client, server); _ = client.Close() })
		for in := bufio.NewReader(client); ; {
			var count, size int
			if _, err := fmt.Fscanf(in, "*%d\n", &count); err != nil {
				return
			}
			command := fmt.Appendf(nil, "*%d\r\n", count)
			for i := range count {
				_, _ = fmt.Fscanf(in, "$%d\n", &size)
				word := make([]byte, size+2)
				if _, err := io.ReadFull(in, word); err != nil || i == 0 &&
					!slices.Contains([]string{"auth", "get", "mget", "set"}, string(word[:size])) {
					return
				}
				command = fmt.Appendf(command, "$%d\r\n%s", size, word)
			}
			time.Sleep(time.Duration(delay.Load()))
			_, _ = server.Write(command)
		}
	}
	all.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", to); err == nil {
				all.Go(func() { serve(client, server) })
			}
		}
	})
	return listener.Addr().String()
}

func TestAPlainAndThenSlowProxy(t *testing.T) {
	t.Parallel()
	var delay atomic.Int64
	g := onRedis(t, "redis://:secret@"+proxy(t, testenv.Redis(t, "requirepass secret").Addr, &delay), "max_bytes: 0")
	await(t, "the proxy is used", g.shares)
	delay.Store(int64(300 * time.Millisecond))
	await(t, "requests stay away", func() bool { return !g.asksRedis() })
	for range 25 { // past the least time away
		time.Sleep(100 * time.Millisecond)
		if g.asksRedis() {
			t.Fatal("a request goes to a Redis that is still slow")
		}
	}
	delay.Store(0)
	await(t, "the proxy is used again", g.shares)
}
