package console_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/console"
	"github.com/tutti-gateway/tutti/gateway/rest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

const config = `
version: 1
default: secret
ensembles:
  secret: {inputs: {text: string}, steps: [{name: inner, kind: talk}], outputs: {text: inner.text, noise: inner.noise}}
  public: {inputs: {text: string}, steps: [{name: outer, kind: ensemble, ensemble: secret}], outputs: {text: outer.text}}
`

// talk repeats a text, and gives a long vector that ends in NaN. It streams the text "wait", and then never ends.
// It displays a strip that has a pixel for each byte.
type talk struct{}

func (talk) Check(context.Context, *dag.Site) (dag.Signature, error) {
	ports := []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.String)}, {Name: "noise", Type: tensor.TypeOf(tensor.FP32, -1)}}
	return dag.Signature{
		Inputs:  ports[:1],
		Outputs: ports,
		Traits:  dag.Traits{Streams: true},
		Open:    func(context.Context) (dag.Step, error) { return talk{}, nil },
	}, nil
}

func (talk) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.PerRow(func(req *dag.Request, in dag.Row, out *dag.Row) error {
		out.Values[0] = in.Values[0]
		if tensor.Values[string](in.Values[0])[0] == "wait" && req.Emit(0, out.Values) == nil {
			<-ctx.Done()
		}
		strip := pixels.New(out.Values[0].Size(), 4, 3)
		req.Scope.Metrics.Show(dag.Display{Title: "Strip", Images: []tensor.Tensor{strip.Tensor()}})
		out.Values[1] = tensor.Vector(append(make([]float32, 999), float32(math.NaN())))
		return ctx.Err()
	}).Run(ctx, req)
}

func start(t *testing.T) (_ *gateway.Service, url, path string) {
	t.Helper()
	path = testenv.File(t, "c.yaml", config)
	loaded, err := configs.Load(t.Context(), path,
		configs.Options{Kinds: []dag.Kind{dag.EnsembleKind, {Name: "talk", New: func() dag.Config { return &talk{} }}}})
	if err != nil {
		t.Fatal(err)
	}
	service := gateway.New(gateway.DefaultLimits())
	t.Cleanup(service.Close)
	service.Guard(gateway.Unguarded(gateway.Debug))
	if err := service.Start(t.Context(), loaded); err != nil {
		t.Fatal(err)
	}
	router := rest.New(service)
	console.AddRoutes(router, service)
	server := httptest.NewServer(router)
	t.Cleanup(server.Close)
	return service, server.URL, path
}

// ask sends a POST, or a GET if there is no body, and returns the reply's status and body.
func ask(t *testing.T, url, body string) (int, string) {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	if body == "" {
		req.Method = http.MethodGet
	}
	reply, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	policy := reply.Header.Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("%s has the policy %q", url, policy)
	}
	text, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(text)
}

func TestDataNeedsTheRight(t *testing.T) {
	service, url, _ := start(t)
	service.Guard(gateway.Unguarded(gateway.Admin))
	for path, body := range map[string]string{
		"/":                                 "",
		"/console/api/status":               "",
		"/console/api/displays?name=secret": "",
		"/console/api/ensemble?name=secret": "",
		"/console/api/try":                  `{"text": "a"}`,
	} {
		if status, text := ask(t, url+path, body); status != http.StatusForbidden || strings.Contains(text, "secret") {
			t.Errorf("%s: %d %s", path, status, text)
		}
	}
}

func TestAKeySeesOnlyItsEnsembles(t *testing.T) {
	service, url, path := start(t)
	err := os.WriteFile(path, []byte(strings.Replace(config, "talk", "secret", 1)), 0o600)
	if err != nil || service.Reload(t.Context()) == nil {
		t.Fatal("the reload was not refused", err)
	}
	if _, text := ask(t, url+"/console/api/status?name=public", ""); !strings.Contains(text, `"outer.inner"`) ||
		!strings.Contains(text, "c.yaml:5") {
		t.Errorf("the owner sees %s", text)
	}
	service.Guard(func(string) (gateway.Grant, error) {
		return gateway.Grant{Ensembles: []string{"public"}, Rights: []gateway.Right{gateway.Debug}}, nil
	})
	if _, text := ask(t, url+"/console/api/status?name=public", ""); !strings.Contains(text, `"outer"`) ||
		strings.Contains(text, "secret") {
		t.Errorf("the key sees %s", text)
	}
	for path, body := range map[string]string{"ensemble": "", "displays": "", "try": `{"text": "a"}`} {
		if status, text := ask(t, url+"/console/api/"+path+"?name=secret", body); status != http.StatusForbidden {
			t.Errorf("%s: %d %s", path, status, text)
		}
	}
}

func TestPiecesComeBeforeTheEnd(t *testing.T) {
	_, url, _ := start(t)
	reply, err := http.Post(url+"/console/api/try", "application/json", strings.NewReader(`{"text": "wait"}`))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }() // which must end the step, or the server never closes
	if line, err := bufio.NewReader(reply.Body).ReadString('\n'); line != `data: {"text":"wait"}`+"\n" {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestTensorsAreCutShort(t *testing.T) {
	_, url, _ := start(t)
	text := `"` + strings.Repeat("€", 1000) + `"`
	_, events := ask(t, url+"/console/api/try", `{"text": [`+strings.Repeat(text+",", 19)+text+`]}`)
	_, last, _ := strings.Cut(events, "event: done\ndata: ")
	var result struct {
		Steps []struct {
			Tensors []struct {
				Count  int
				Values []struct{ Type, Text, Summary string }
			}
		}
	}
	if err := json.Unmarshal([]byte(last), &result); err != nil {
		t.Fatal(err)
	}
	texts := result.Steps[0].Tensors[0]
	noise := result.Steps[0].Tensors[1].Values[0]
	if texts.Count != 20 || len(texts.Values) != 8 || texts.Values[0].Text != strings.Repeat("€", 682)+" …" {
		t.Errorf("the texts are %v", texts)
	}
	if noise.Type != "fp32[1000]" || noise.Text != "["+strings.Repeat("0, ", 255)+"0 …" ||
		noise.Summary != "1 of 1000 are NaN or infinite" {
		t.Errorf("the vector is %v", noise)
	}
}

func TestTheLatestImagesAreShrunkToFit(t *testing.T) {
	_, url, _ := start(t)
	if _, text := ask(t, url+"/console/api/displays?name=secret", ""); text != "[]" {
		t.Errorf("before any request: %s", text)
	}
	for serial, c := range []struct{ pixels, width, height int }{{5, 5, 4}, {2560, 1280, 2}} {
		ask(t, url+"/console/api/try", `{"text": "`+strings.Repeat("a", c.pixels)+`"}`)
		_, text := ask(t, url+"/console/api/displays?name=secret", "")
		var shown []struct {
			Step, Title string
			Serial      int
			Pictures    []string
		}
		err := json.Unmarshal([]byte(text), &shown)
		if err != nil || len(shown) != 1 || shown[0].Title != "Strip" || shown[0].Serial != serial+1 {
			t.Fatal(text, err)
		}
		file, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(shown[0].Pictures[0], "data:image/png;base64,"))
		if header, err := pixels.Inspect(file); header.Width != c.width || header.Height != c.height {
			t.Errorf("%d pixels became %v, %v", c.pixels, header, err)
		}
	}
}
