//go:build soak

package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// rawCaller costs as little as it can, since it shares the cores with the server.
type rawCaller struct {
	net.Conn
	replies *bufio.Reader
}

func rawRequest(path, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
}

func (s *server) dial(t *testing.T) rawCaller {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return rawCaller{conn, bufio.NewReader(conn)}
}

func (c rawCaller) call(request string) (status int) {
	_, _ = io.WriteString(c, request) // a failure shows in the reading
	got, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return 0
	}
	_, _ = io.Copy(io.Discard, got.Body)
	_ = got.Body.Close()
	return got.StatusCode
}

// offer sends requests at a rate, whether or not they are answered, or with a rate of 0 as fast as they are.
// It returns the latencies of those that ended within the time, by status.
func offer(callers []rawCaller, request string, rate float64, length time.Duration) map[int][]time.Duration {
	var mu sync.Mutex
	var calls sync.WaitGroup
	latencies := map[int][]time.Duration{}
	idle := make(chan rawCaller, len(callers))
	start := time.Now()
	for _, c := range callers {
		idle <- c
	}
	for sent := 0.0; time.Since(start) < length; sent++ {
		if rate > 0 && sent > time.Since(start).Seconds()*rate {
			time.Sleep(10 * time.Millisecond)
		}
		c := <-idle
		calls.Go(func() {
			began := time.Now()
			status := c.call(request)
			idle <- c
			mu.Lock()
			defer mu.Unlock()
			if time.Since(start) < length {
				latencies[status] = append(latencies[status], time.Since(began))
			}
		})
	}
	calls.Wait()
	return latencies
}

func TestSoakOverload(t *testing.T) {
	needMiniLM(t)
	const length = 30 * time.Second
	s := serve(t)
	request := rawRequest("/predict", strings.Repeat("I was charged twice for my order. ", 4))
	callers := make([]rawCaller, 1500) // more than may be under way
	for i := range callers {
		callers[i] = s.dial(t)
	}
	for _, c := range callers {
		c.call(rawRequest("/none", "")) // or the server would close it after 10 s
	}
	offer(callers[:64], request, 0, length/10)
	peak := float64(len(offer(callers[:64], request, 0, length)[http.StatusOK])) / length.Seconds()
	before := s.vitals(t)
	flood := offer(callers, request, 10*peak, length)
	after := s.vitals(t)
	refusals := slices.Sorted(slices.Values(flood[http.StatusTooManyRequests]))
	kept := float64(len(flood[http.StatusOK])) / length.Seconds()
	if len(flood) != 2 || len(refusals) == 0 {
		t.Fatalf("%d statuses, and %d refusals", len(flood), len(refusals))
	}
	t.Logf("peak %.0f/s; offered %.0f/s, %.0f/s succeeded (%.2fx) and %.0f/s were refused, "+
		"in a median of %s and a p99 of %s; %.0f MB, from %.0f",
		peak, 10*peak, kept, kept/peak, float64(len(refusals))/length.Seconds(),
		refusals[len(refusals)/2], refusals[len(refusals)*99/100], after.megabytes, before.megabytes)
	if kept < 0.8*peak || after.megabytes > 1.5*before.megabytes {
		t.Error("the server does not keep its rate in bounded memory")
	}
}

func TestSoakSlowAndVanishedCallers(t *testing.T) {
	config := testenv.File(t, "c.yaml",
		`{version: 1, ensembles: {e: {inputs: {text: string}, outputs: {a: text, b: text, c: text, d: text, e: text, f: text}}}}`)
	s := serve(t, config, "--body-timeout", "5s")
	before := s.atRest(t)
	large := rawRequest("/predict", `{"text": "`+strings.Repeat("x", 1<<20)+`"}`)
	for i := range 300 {
		switch c := s.dial(t); i % 6 {
		case 0: // says nothing
		case 1:
			_, _ = io.WriteString(c, large[:20])
		case 2:
			_, _ = io.WriteString(c, large[:len(large)/2])
		case 3:
			_, _ = io.WriteString(c, large[:len(large)/2])
			_ = c.Close()
		case 4:
			_, _ = io.WriteString(c, large)
			_ = c.Close()
		default: // never reads
			_, _ = io.WriteString(c, large)
		}
	}
	t.Logf("held:   %v", s.vitals(t))
	if got := s.post(t, "/predict", "a"); got.body != "a" {
		t.Errorf("beside them: %d %s", got.status, got.body)
	}
	time.Sleep(time.Minute)      // the time allowed for reading 6 MiB
	time.Sleep(15 * time.Second) // and that for giving the memory back
	after := s.atRest(t)
	t.Logf("before: %v", before)
	t.Logf("after:  %v", after)
	if after.megabytes > 1.5*before.megabytes || after.heap > before.heap+8 ||
		after.goroutines > before.goroutines+8 || after.descriptors > before.descriptors+8 {
		t.Error("the server still holds something")
	}
}

func TestSoakCostGrowsWithTheJob(t *testing.T) {
	needMiniLM(t)
	chain := func(steps int) string {
		list := []string{`{name: s0, kind: template, template: "{{text}}"}`}
		for i := 1; i < steps; i++ {
			list = append(list, fmt.Sprintf(`{name: s%d, kind: template, template: "{{s%d.text}}"}`, i, i-1))
		}
		return fmt.Sprintf("{inputs: {text: string}, steps: [%s], outputs: {text: s%d.text}}", strings.Join(list, ", "), steps-1)
	}
	tokens := `{name: t, kind: tokenize, tokenizer: "` + minilm + `tokenizer.json", max_length: 1000000}`
	s := serve(t, testenv.File(t, "c.yaml",
		fmt.Sprintf(`{version: 1, ensembles: {short: %s, long: %s, ids: {inputs: {text: string}, steps: [%s], outputs: {ids: t.input_ids}},
		embed: {inputs: {text: string}, steps: [%[3]s, {name: m, kind: onnx, model: "%sonnx/model.onnx"}, `+
			`{name: p, kind: pool, mode: mean}], outputs: {v: p.embedding}}}}`,
			chain(100), chain(1000), tokens, minilm)))
	c := s.dial(t)
	cost := func(path, body string) float64 {
		request := rawRequest("/predict/"+path, body)
		count := 0
		before := s.vitals(t).cpuSeconds
		for start := time.Now(); time.Since(start) < 2*time.Second; count++ {
			if status := c.call(request); status != http.StatusOK {
				t.Fatalf("%s got %d", path, status)
			}
		}
		return (s.vitals(t).cpuSeconds - before) / float64(count)
	}
	// growth is a median, since a shared machine's speed can change by a third from one turn to the next.
	growth := func(largePath, large, smallPath, small string) float64 {
		ratios := make([]float64, 3)
		for i := range ratios {
			ratios[i] = cost(largePath, large) / cost(smallPath, small)
		}
		slices.Sort(ratios)
		return ratios[1]
	}
	const sentence = "Where is my refund? "
	rows := func(n int) string { return toJSON(t, map[string]any{"text": slices.Repeat([]string{sentence}, n)}) }
	for name, ratio := range map[string]float64{
		"rows through the tokenizer": growth("ids", rows(4000), "ids", rows(400)),
		"rows through the model":     growth("embed", rows(1000), "embed", rows(100)),
		"text length":                growth("ids", strings.Repeat(sentence, 50_000), "ids", strings.Repeat(sentence, 5000)),
		"steps":                      growth("long", sentence, "short", sentence),
	} {
		t.Logf("ten times the %s: %.1f times the CPU time", name, ratio)
		if ratio > 13 {
			t.Errorf("the cost of %s grows faster than the job", name)
		}
	}
}
