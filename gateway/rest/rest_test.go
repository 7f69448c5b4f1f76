package rest_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/rest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

const config = `
version: 1
default: shout
ensembles:
  shout:
    inputs: {text: string, tone: {type: string, default: plain}}
    steps: [{name: "up per", kind: shout}]
    outputs: {loud: up per.text, tone: tone}
  pair: {inputs: {query: string, v: fp32[-1]}, outputs: {v: v, query: query}}
  boxes: {inputs: {v: fp32[-1,6]}, outputs: {v: v}}
  words: {inputs: {v: "string[-1]"}, outputs: {v: v}}
  album: {inputs: {files: "bytes[-1]", title: {type: string, optional: true}}, outputs: {files: files, title: title}}
  blob: {inputs: {data: bytes}, outputs: {data: data}}
`

// shout upper-cases a text. Some texts make it misbehave.
type shout struct{}

func (shout) Check(context.Context, *dag.Site) (dag.Signature, error) {
	ports := []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.String)}}
	return dag.Signature{Inputs: ports, Outputs: ports, Open: func(context.Context) (dag.Step, error) { return shout{}, nil }}, nil
}

func (shout) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		text := tensor.Values[string](in.Values[0])[0]
		switch text {
		case "panic":
			panic(text)
		case "fail":
			return errors.New("broke")
		case "hang":
			<-ctx.Done()
			return ctx.Err()
		case "long":
			out.Notes = []dag.Note{{Kind: dag.Truncated, Message: "cut"}}
		}
		out.Values[0] = tensor.Scalar(strings.ToUpper(text))
		return nil
	}).Run(ctx, req)
}

var limits = gateway.Limits{BodyBytes: 100_000, TextBytes: 60_000, Rows: 4, Requests: 2, Timeout: time.Minute}

func start(t testing.TB) http.Handler {
	t.Helper()
	kinds := []dag.Kind{{Name: "shout", New: func() dag.Config { return &shout{} }}}
	loaded, err := configs.Load(t.Context(), testenv.File(t, "c.yaml", config), configs.Options{Kinds: kinds})
	if err != nil {
		t.Fatal(err)
	}
	service := gateway.New(limits)
	if err := service.Start(t.Context(), loaded); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(service.Close)
	return rest.New(service)
}

func post(ctx context.Context, handler http.Handler, path, contentType, body string) *httptest.ResponseRecorder {
	req := httptest.NewRequestWithContext(ctx, http.MethodPost, path, io.NopCloser(strings.NewReader(body))) // of unknown length
	req.Header.Set("Content-Type", contentType)
	reply := httptest.NewRecorder()
	handler.ServeHTTP(reply, req)
	return reply
}

const (
	curl   = "application/x-www-form-urlencoded"
	asJSON = "application/json"
)

func TestReplies(t *testing.T) {
	handler := start(t)
	for _, c := range []struct{ path, contentType, body, want string }{
		{"/predict", curl, "a+b%20c=d&é", "A+B%20C=D&É"},
		{"/predict/shout", "", "[1]", "[1]"},
		{"/predict", curl, "[vip] hi", "[VIP] HI"},
		{"/predict", curl, `["a" by b] c`, `["A" BY B] C`},
		{"/predict", curl, "hi, text\nme", "HI, TEXT\nME"},
		{"/predict", curl, "hi,text\nme", "HI,TEXT\nME"},
		{"/predict", curl, `["a"], b said`, `["A"], B SAID`},
		{"/predict", curl, "Host: a\nContent-Type: multipart/x\n\nwhy?", "HOST: A\nCONTENT-TYPE: MULTIPART/X\n\nWHY?"},
		{"/predict", "text/plain", `["a"]`, `["A"]`},
		{"/predict", curl, "\uFEFF[\n \"a\", \"b\"\n]", `{"loud":["A","B"],"tone":["plain","plain"]}`},
		{"/predict", asJSON, `["a"]`, `{"loud":["A"],"tone":["plain"]}`},
		{"/predict", "", `[{"id": 7, "text": "a"}]`, `[{"loud":"A","tone":"plain"}]`},
		{"/predict", curl, `[{"text": "a", "Tone": "x"}, {"text": "long"}]`, `[{"loud":"A","tone":"x"},` +
			`{"loud":"LONG","tone":"plain","_rows":[{"row":1,"step":"up per","note":"truncated","message":"cut"}]}]`},
		{"/predict/pair", asJSON, `[{"query": "q", "v": [1, 2]}, {"query": "r", "v": []}]`,
			`[{"v":[1,2],"query":"q"},{"v":[],"query":"r"}]`},
		{"/predict/", "text/plain", `{"text": "a"}`, `{"TEXT": "A"}`},
		{"/predict", "text/plain; charset=ISO-8859-1", "caf\xe9", "CAFÉ"},
		{"/predict", "text/plain; charset=utf-16", "\xfe\xff\x00h\x00i", "HI"},
		{"/predict/boxes", asJSON, `{"v": [[], []]}`, `{"v":[[],[]]}`},
		{"/predict", curl, "\uFEFF \n{\"text\": \"<a>\"}\n", `{"loud":"<A>","tone":"plain"}`},
		{"/predict", asJSON + "; charset=utf-8", `{"text": ["a", ""], "tone": "x"}`, `{"loud":["A",""],"tone":["x","x"]}`},
		{"/predict", asJSON, `{"text": ["a"], "_parameters": {"timeout_ms": 1e300}}`, `{"loud":["A"],"tone":["plain"]}`},
		{"/predict", asJSON, `{"_outputs": ["tone", "loud"], "text": "a"}`, `{"tone":"plain","loud":"A"}`},
		{"/predict", asJSON, `{"text": ["a", "long"], "_outputs": ["loud"]}`,
			`{"loud":["A","LONG"],"_rows":[{"row":1,"step":"up per","note":"truncated","message":"cut"}]}`},
		{"/predict/pair", asJSON, `{"query": "q", "v": [1]}`, `{"v":[1],"query":"q"}`},
		{"/predict/pair", asJSON, `{"query": "q", "v": []}`, `{"v":[],"query":"q"}`},
		{"/predict/pair", asJSON, `{"query": "q", "v": [[], [1, "NaN"]]}`, `{"v":[[],[1,"NaN"]],"query":["q","q"]}`},
		{"/predict/blob", asJSON, `{"data": [{"b64": "Yf9i"}]}`, `{"data":[{"b64":"Yf9i"}]}`},
		{"/predict/blob", "application/octet-stream", "a\xffb", `{"b64":"Yf9i"}`},
	} {
		if got := post(t.Context(), handler, c.path, c.contentType, c.body); got.Code != http.StatusOK || got.Body.String() != c.want {
			t.Errorf("%s: %d %s, want %s", c.body, got.Code, got.Body, c.want)
		}
	}
	header := post(t.Context(), handler, "/predict", curl, "long").Header()
	if header.Get("Content-Type") != "text/plain; charset=utf-8" || header.Get("Tutti-Note") != `"up per: truncated"` ||
		!regexp.MustCompile(`^up_per;dur=[\d.]+$`).MatchString(header.Get("Server-Timing")) {
		t.Errorf("the headers are %v", header)
	}
}

func TestRefusals(t *testing.T) {
	handler := start(t)
	for _, c := range []struct {
		path, contentType, body string
		status                  int
		want                    string
	}{
		{"", curl, "", 400, "the body is empty"},
		{"", curl, `{"text": "a`, 400, "ends too soon"},
		{"", curl, `{"text": "a",}`, 400, "the JSON is not valid"},
		{"", curl, `{Ticket 7} Hello`, 400, "send the Content-Type text/plain"},
		{"", curl, `{"text": "a"} {}`, 400, "more after its end"},
		{"", curl, `{"text": "a", "text": "b"}`, 400, "given twice"},
		{"", curl, `{"text": ` + strings.Repeat("[", 50_000), 400, "nests deeper than the limit"},
		{"", curl, `{"text": ` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + "}", 400, "nests deeper than the limit"},
		{"", curl, `{"text": [["a"]]}`, 400, "expected string or a list of those"},
		{"", asJSON, `"a"`, 400, "expected a JSON object"},
		{"", curl, `{"id": 1, "text": "a"}` + "\n" + `{"id": 2, "text": "b"}`, 400, "the body is JSON Lines"},
		{"", curl, `[]`, 400, "no rows"},
		{"", curl, `["a", "b",]`, 400, "the JSON is not valid"},
		{"", curl, `[null, "a"]`, 400, `row 0: input "text" is missing or null`},
		{"", curl, `["a", {"text": "b"}]`, 400, `row 1: input "text": expected string`},
		{"", curl, `[{"text": "a"}, "b"]`, 400, "row 1: expected a JSON object"},
		{"", curl, `[{"text": "a"}, {"id": 1}]`, 400, `row 1: field "text" is missing`},
		{"", curl, `[{"text": ["a"]}]`, 400, "row 0: a record in a list is one row"},
		{"", curl, `[{"text": ["a", "b"]}]`, 400, "row 0: a record in a list is one row"},
		{"", curl, `[{"text": "a", "_outputs": ["loud"]}]`, 400, "for a whole request"},
		{"", curl, `[{"text": "a", "Tone (en)": "x"}]`, 400, `did you mean "tone"?`},
		{"", curl, `[{}, {}, {}, {}, {}]`, 413, "limit of 4 rows"},
		{"/pair", curl, `["a"]`, 400, "give each row as a record"},
		{"", curl, "id,text\n1,a\n", 400, "the body is a table"},
		{"", curl, "ID, Text\r1, a\r", 400, "the body is a table"},
		{"", curl, "\x1f\x8b\x08\x00", 400, "application/gzip"},
		{"", "text/plain", "Subject: a\nContent-Transfer-Encoding: base64\n\nYQ==\n", 400, "MIME mail in base64"},
		{"", curl, `{"txet": "a"}`, 400, `unknown field "txet": did you mean "text"?`},
		{"", curl, `{}`, 400, `field "text" is missing`},
		{"", curl, `{"text": ["a", 1]}`, 400, `row 1: input "text": expected string, but got a number`},
		{"", curl, `{"text": null}`, 400, `input "text" is missing or null`},
		{"", curl, `{"text": ["a", null]}`, 400, `row 1: input "text" is missing or null`},
		{"", curl, `{"text": []}`, 400, "no rows"},
		{"", curl, `{"text": ["a"], "tone": ["a", "b"]}`, 400, `input "tone" has 2 rows, and "text" has 1`},
		{"", curl, "a\xffb", 400, "not valid UTF-8 (at byte 1)"},
		{"", "text/plain; charset=utf8", "a\xffb", 400, "not valid UTF-8"},
		{"", curl, "{\"text\": \"a\xffb\"}", 400, "not valid UTF-8"},
		{"", curl, `{"text": "\ud83d"}`, 400, "surrogate"},
		{"", curl, `{"text": "a", "_outputs": ["lound"]}`, 400, `did you mean "loud"?`},
		{"", curl, `{"text": "a", "_outputs": ["loud", "loud"]}`, 400, "twice"},
		{"", curl, `{"text": "a", "_outputs": []}`, 400, "one or more"},
		{"", curl, `{"text": "a", "_parameters": {"seed": 1}}`, 400, `unknown parameter "seed"`},
		{"", curl, `{"text": "a", "_parameters": {"timeout_ms": 1e999}}`, 400, "a number is out of the range of fp64"},
		{"", curl, `{"text": "a", "_parameters": {"seeds": [1e20, -9007199254740993]}}`, 400, "-9007199254740993 is not within ±2^53"},
		{"", curl, `{"text": "a", "_parameters": {"timeout_ms": "1"}}`, 400, "must be a number"},
		{"/pair", curl, "a", 400, "one required input"},
		{"/shuot", curl, "a", 404, `did you mean "shout"?`},
		{"/a/b", curl, "a", 404, "no such route"},
		{"", curl, `{"text": ["a", "b", "c", "d", "e"]}`, 413, "5 rows, and the limit is 4"},
		{"", curl, strings.Repeat("a", 60_001), 413, "60001 bytes, and the limit is 60000"},
		{"", curl, strings.Repeat("a", 100_001), 413, "limit of 100000 bytes"},
		{"", curl, `{"text": ["a", "b", "c", "d"], "tone": "` + strings.Repeat("a", 60_000) + `"}`, 413, "all rows together"},
		{"", "multipart/form-data; boundary=x", "a", 400, "multipart body is cut or malformed"},
		{"/blob", "multipart/mixed; boundary=x", "a", 415, "multipart/mixed"},
		{"", "image/png", "a", 415, "image/png"},
		{"", curl, "fail", 500, `step "up per": broke`},
		{"", curl, "panic", 500, `step "up per": it panicked`},
		{"", curl, `{"text": "hang", "_parameters": {"timeout_ms": 1}}`, 504, "timeout of 1ms"},
	} {
		got := post(t.Context(), handler, "/predict"+c.path, c.contentType, c.body)
		var reply struct{ Error string }
		if err := json.Unmarshal(got.Body.Bytes(), &reply); err != nil || got.Code != c.status || !strings.Contains(reply.Error, c.want) {
			t.Errorf("%.60s: %d %s, want %d %s", c.body, got.Code, got.Body, c.status, c.want)
		}
		if next := post(t.Context(), handler, "/predict", curl, "ok"); next.Body.String() != "OK" {
			t.Fatalf("after %.60s, the next caller got %s", c.body, next.Body)
		}
	}
}

func TestTooManyRequestsAreRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := start(t)
		ctx, leave := context.WithCancel(t.Context())
		for range limits.Requests {
			go post(ctx, handler, "/predict", curl, "hang")
		}
		synctest.Wait()
		got := post(t.Context(), handler, "/predict", curl, "a")
		if got.Code != http.StatusTooManyRequests || got.Header().Get("Retry-After") == "" {
			t.Errorf("got %d %v", got.Code, got.Header())
		}
		leave()
		synctest.Wait()
		if got := post(t.Context(), handler, "/predict", curl, "a"); got.Code != http.StatusOK {
			t.Errorf("callers who have left still hold their places: %s", got.Body)
		}
	})
}

func TestHealth(t *testing.T) {
	loading := rest.New(gateway.New(limits))
	for _, c := range []struct {
		handler http.Handler
		path    string
		status  int
	}{
		{loading, "/v2/health/live", 200}, {loading, "/v2/health/ready", 503}, {start(t), "/v2/health/ready", 200},
		{loading, "/predict", 405},
	} {
		got := httptest.NewRecorder()
		c.handler.ServeHTTP(got, httptest.NewRequestWithContext(t.Context(), http.MethodGet, c.path, nil))
		if got.Code != c.status {
			t.Errorf("%s: %d, want %d", c.path, got.Code, c.status)
		}
	}
	if got := post(t.Context(), loading, "/predict", curl, "a"); got.Code != http.StatusServiceUnavailable {
		t.Errorf("before it is ready: %d", got.Code)
	}
}

func FuzzPredict(f *testing.F) {
	handler := start(f)
	f.Add(`{"query": ["a\"]", "\u00e9"], "v": [[1e3, "NaN"], []], "_outputs": ["v"], "_parameters": {}}`)
	f.Fuzz(func(t *testing.T, body string) {
		got := post(t.Context(), handler, "/predict/pair", asJSON, body)
		if got.Code == http.StatusInternalServerError || !json.Valid(got.Body.Bytes()) {
			t.Errorf("%d %s", got.Code, got.Body)
		}
	})
}
