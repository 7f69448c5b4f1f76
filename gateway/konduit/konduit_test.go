package konduit_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag/draw"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/compat"
	"github.com/tutti-gateway/tutti/gateway/console"
	"github.com/tutti-gateway/tutti/gateway/konduit"
	"github.com/tutti-gateway/tutti/gateway/kserve"
	"github.com/tutti-gateway/tutti/gateway/openapi"
	"github.com/tutti-gateway/tutti/gateway/rest"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	echo       = `{pipeline: {steps: []}}`
	classifier = `pipeline: {steps: [{"@type": CLASSIFIER_OUTPUT, returnProb: false}]}`
)

func start(t *testing.T, text string, registry konduit.Registry) (*gateway.Service, http.Handler) {
	t.Helper()
	limits := gateway.DefaultLimits()
	limits.BodyBytes = 4000
	limits.TextBytes = 100
	service := gateway.New(limits)
	service.Guard(gateway.Unguarded(gateway.Debug))
	t.Cleanup(service.Close)
	config, err := configs.Load(t.Context(), "", configs.Options{Text: text})
	if err == nil {
		err = service.Start(t.Context(), config)
	}
	if err != nil {
		t.Fatal(err)
	}
	router := rest.New(service, konduit.Middleware(service, config.Konduit, registry))
	console.AddRoutes(router, service)
	openapi.AddRoutes(router, service)
	kserve.AddRoutes(router, service)
	compat.AddRoutes(router, service)
	return service, router
}

// ask takes headers as names and values in turn, and returns the status and the body.
func ask(handler http.Handler, method, path, body string, headers ...string) string {
	request := httptest.NewRequest(method, path, strings.NewReader(body))
	reply := httptest.NewRecorder()
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	handler.ServeHTTP(reply, request)
	return fmt.Sprint(reply.Code, " ", reply.Body)
}

// picture returns a PNG, and its Data JSON.
func picture(t *testing.T) (file, data string) {
	t.Helper()
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 2, 2))); err != nil {
		t.Fatal(err)
	}
	return encoded.String(), `{"@ImageFormat":"PNG","@ImageData":"` + base64.StdEncoding.EncodeToString(encoded.Bytes()) + `"}`
}

func TestPredictHasKonduitsErrors(t *testing.T) {
	_, handler := start(t, classifier, nil)
	const json, good, answer = "application/json", `{"x":[0,1]}`, `200 {"x":[0,1],"index":1,"label":"1"}`
	for _, c := range [][4]string{
		{json, json, good, answer},
		{"Application/JSON; charset=UTF-8", "*/*", good, answer},
		{json, "", good, answer},
		{"", json, good, `500 {"errorCode":"MISSING_OR_EMPTY_CONTENT_TYPE_HEADER","errorMessage":"there is no Content-Type`},
		{"text/plain", json, good, `500 {"errorCode":"INVALID_CONTENT_TYPE_HEADER"`},
		{json, "text/html", good, `500 {"errorCode":"INVALID_ACCEPT_HEADER"`},
		{json, json, `{"x":`, `500 {"errorCode":"DATA_PARSING_ERROR"`},
		{"application/octet-stream", json, good, `500 {"errorCode":"DATA_PARSING_ERROR"`},
		{"multipart/form-data; boundary=b", json, "--b\r\nContent-Disposition: form-data; name=x\r\n\r\n[0,",
			`500 {"errorCode":"DATA_PARSING_ERROR"`},
		{"multipart/form-data", json, "", `500 {"errorCode":"DATA_PARSING_ERROR"`},
		{json, json, `{}`,
			`500 {"errorCode":"PIPELINE_PROCESSING_ERROR","errorMessage":"step \"classifier_output\": no key is of type NDARRAY`},
		{json, json, good + strings.Repeat(" ", 4000), `413 {"errorCode":"DATA_PARSING_ERROR"`},
		{json, json, `{"a":{"b":["` + strings.Repeat("a", 101) + `"]}}`,
			`413 {"errorCode":"PIPELINE_PROCESSING_ERROR","errorMessage":"input \"input\" has a text of 101`},
	} {
		if got := ask(handler, "POST", "/predict", c[2], "Content-Type", c[0], "Accept", c[1]); !strings.HasPrefix(got, c[3]) {
			t.Errorf("%.80q: got %s", c[:3], got)
		}
	}
	for body, want := range map[string]string{good: answer, `{}`: `400 {"error":`} {
		if got := ask(handler, "POST", "/predict/pipeline", body); !strings.HasPrefix(got, want) {
			t.Errorf("tutti's own route answers %s with %s", body, got)
		}
	}
}

func TestABrokenImageThatNoStepDecodesFailsItsRow(t *testing.T) {
	var photo bytes.Buffer
	if err := jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 200, 200)), nil); err != nil {
		t.Fatal(err)
	}
	drawing, _ := picture(t)
	_, handler := start(t, echo, nil)
	post := func(route, file string) string {
		data := `{"a":[{"b":{"@ImageData":"` + base64.StdEncoding.EncodeToString([]byte(file)) + `"}}]}`
		return ask(handler, "POST", route, data, "Content-Type", "application/json")
	}
	damaged := []byte(drawing)
	copy(damaged[strings.Index(drawing, "IDAT")+4:], "\xff\xff\xff")
	for file, broken := range map[string]string{photo.String(): photo.String()[:photo.Len()-25], drawing: string(damaged)} {
		for route, want := range map[string]string{"/predict": `500 {"errorCode":"PIPELINE_PROCESSING_ERROR"`,
			"/predict/pipeline": `400 {"error"`} {
			if got := post(route, broken); !strings.HasPrefix(got, want) || !strings.Contains(got, `step \"output\": key \"a\"`) {
				t.Errorf("%s, broken: %s", route, got)
			}
			if got := post(route, file); !strings.HasPrefix(got, `200 {"a":[{"b":{"@ImageFormat":"PNG","@ImageData":"iVBOR`) {
				t.Errorf("%s, whole: %s", route, got)
			}
		}
	}
}

func TestAPipelineIsDescribedAsRecords(t *testing.T) {
	service, handler := start(t, classifier, nil)
	var plans []draw.Subject
	for _, e := range service.Config().Endpoints() {
		plans = append(plans, e.Drawing())
	}
	if got := draw.Text(plans) + draw.DOT(plans); strings.Contains(got, "bytes") || !strings.Contains(got, "record <- input: Data") {
		t.Errorf("the graph is %s", got)
	}
	got := ask(handler, "GET", "/openapi.json", "")
	for part, want := range map[string]bool{
		`"/predict"`: true, `"/predict/pipeline"`: true, `schemas/Data"`: true, "@NDArrayShape": true, "errorCode": true,
		"bytes[-1]": false, "/v2/models": false, "UTF8": false,
	} {
		if strings.Contains(got, part) != want {
			t.Errorf("%s is there: %t", part, !want)
		}
	}
}

func TestTheRoutesForTensorsLeaveAPipelineOut(t *testing.T) {
	_, handler := start(t, echo, nil)
	for _, call := range []string{
		"GET /v2/models/pipeline", "GET /v2/models/pipeline/config", "GET /v2/models/pipeline/ready", "GET /v2/models/pipeline/stats",
		"POST /v2/models/pipeline/infer", "POST /v2/models/pipeline/generate", "GET /v1/models/pipeline/metadata",
		"POST /v1/models/pipeline:predict",
	} {
		method, path, _ := strings.Cut(call, " ")
		if got := ask(handler, method, path, "{}"); !strings.HasPrefix(got, "404") ||
			!strings.Contains(got, "POST to /predict or /predict/pipeline") {
			t.Errorf("%s: %s", call, got)
		}
	}
	for _, got := range []string{ask(handler, "POST", "/v2/repository/index", ""), ask(handler, "GET", "/v2/models/stats", "")} {
		if !strings.HasPrefix(got, "200") || strings.Contains(got, "pipeline") {
			t.Errorf("a list is %s", got)
		}
	}
	if got := ask(handler, "POST", "/invocations", `{"inputs": "a"}`); got != `200 {"inputs":"a"}` {
		t.Errorf("an invocation gets %s", got)
	}
}

func TestCurlSendsAForm(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		testenv.Missing(t, "curl is not installed")
	}
	_, handler := start(t, echo, nil)
	server := httptest.NewServer(handler)
	defer server.Close()
	file, data := picture(t)
	photo := testenv.File(t, "a.png", file)
	blob := testenv.File(t, "a.bin", "\x00\xff")
	curl := func(route string, arguments ...string) string {
		out, err := exec.CommandContext(t.Context(), "curl",
			append(arguments, "-sS", "--noproxy", "*", server.URL+route)...).CombinedOutput()
		if err != nil {
			t.Fatal(err, string(out))
		}
		return string(out)
	}
	for _, route := range []string{"/predict", "/predict/pipeline"} {
		got := curl(route, "-F", "image=@"+photo, "-F", "blob=@"+blob, "-F", "n=1", "-F", "list=[1, 2.5]", "--form-string",
			`text=[sic] "a"`)
		if want := `{"image":` + data + `,"blob":{"@BytesBase64":"AP8="},"n":"1","list":[1.0,2.5],"text":"[sic] \"a\""}`; got != want {
			t.Errorf("%s: got %s", route, got)
		}
	}
	const wantError = `"DATA_PARSING_ERROR","errorMessage":"key \"image\"`
	if got := curl("/predict", "-F", "image=@"+blob+";type=image/png"); !strings.Contains(got, wantError) {
		t.Errorf("a mislabelled file: %s", got)
	}
}

func TestPythonSpeaksProtobufOverHTTPAndGRPC(t *testing.T) {
	service, handler := start(t, echo, nil)
	server := httptest.NewServer(handler)
	overGRPC := kserve.NewGRPCServer(service)
	defer server.Close()
	konduit.RegisterGRPC(overGRPC, service)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go overGRPC.Serve(listener) //nolint:errcheck // the client would fail
	defer overGRPC.Shutdown(t.Context())

	file, data := picture(t)
	const array = `{"@NDArrayType":"INT32","@NDArrayShape":[1,2],"@NDArrayDataBase64":"AQAAAP7///8="}`
	const point = `{"@Coords":[1.0,2.0],"label":"eye","probability":0.5}`
	want := `{"text":"é","data":{"@BytesBase64":"AP8="},"whole":-3,"flag":false,"real":2.0,"array":` + array + `,"image":` + data +
		`,"box":{"@x1":1.0,"@x2":2.0,"@y1":3.0,"@y2":4.0},"inner":{"point":` + point +
		`},"texts":["a",""],"wholes":[1,-1],"flags":[true,false],` +
		`"reals":[0.5],"images":[` + data + `],"arrays":[` + array + `],` +
		`"boxes":[{"@cx":1.0,"@cy":2.0,"@h":3.0,"@w":4.0,"label":"cat","probability":0.0}],` +
		`"points":[` + point + `],"@Metadata":{"note":"n"}}`
	if got := string(testenv.TritonPython(t, []byte(file), "testdata/client.py", server.URL, listener.Addr().String())); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestStaticContentStaysInItsFolder(t *testing.T) {
	secret := testenv.File(t, "secret", "private")
	site := filepath.Join(filepath.Dir(secret), "site")
	err := os.MkdirAll(filepath.Join(site, "sub"), 0o700)
	for _, name := range []string{"start.html", "sub/start.html", "sub/a b.js"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(site, name), []byte(name), 0o600))
	}
	if err := errors.Join(err, os.Symlink(secret, filepath.Join(site, "out")), os.Symlink("..", filepath.Join(site, "up"))); err != nil {
		t.Fatal(err)
	}
	for route, prefix := range map[string]string{"/ui": "/ui", "/ui/*": "/ui", "/*": ""} {
		const config = "{staticContentRoot: %q, staticContentUrl: %q, staticContentIndexPage: /start.html, pipeline: {steps: []}}"
		_, handler := start(t, fmt.Sprintf(config, site, route), nil)
		for path, want := range map[string]string{
			prefix + "/": "200 start.html", prefix + "/sub": "200 sub/start.html", prefix + "/sub/a%20b.js": "200 sub/a b.js",
			prefix + "/../secret": "404", prefix + "/%2e%2e/secret": "404", prefix + "/" + secret: "404", prefix + "/out": "404",
			prefix + "/up/secret": "404", prefix + "/missing": "404", "/uistart.html": "404", "/console/api/status": "200",
		} {
			if got := ask(handler, "GET", path, ""); !strings.HasPrefix(got, want) {
				t.Errorf("%s under %s: %s", path, route, got)
			}
		}
	}
}

func TestCustomEndpointsGoThroughTheService(t *testing.T) {
	relay := func(w http.ResponseWriter, r *http.Request, predict konduit.Predict) error {
		body, _ := io.ReadAll(r.Body)
		answer, err := predict(r.Context(), body)
		if err == nil {
			_, err = w.Write(answer)
		}
		return err
	}
	service, handler := start(t, "customEndpoints: [a.Listed, a.Unknown, a.Listed]\n"+classifier, konduit.Registry{
		"a.Listed":   {"POST /relay": relay, "POST /bug": func(http.ResponseWriter, *http.Request, konduit.Predict) error { panic("bug") }},
		"a.Unlisted": {"POST /unlisted": relay},
	})
	for _, c := range [][3]string{
		{"/relay", `{"x":[1]}`, `200 {"x":[1],"index":0`}, {"/relay", `{`, `500 {"errorCode":"DATA_PARSING_ERROR"`},
		{"/relay", strings.Repeat(" ", 4001), "413"}, {"/bug", "", "500"}, {"/unlisted", "", "404"},
	} {
		if got := ask(handler, "POST", c[0], c[1]); !strings.HasPrefix(got, c[2]) {
			t.Errorf("%.40q: %s", c[:2], got)
		}
	}
	service.Guard(func(string) (gateway.Grant, error) { return gateway.Grant{}, errors.New("the gate is shut") })
	if got := ask(handler, "POST", "/relay", `{"x":[1]}`); !strings.Contains(got, "the gate is shut") {
		t.Errorf("past a gate: %s", got)
	}
}

func TestTheConsoleShowsARecordKeyByKey(t *testing.T) {
	_, handler := start(t, classifier, nil)
	_, data := picture(t)
	got := ask(handler, "POST", "/console/api/try", `{"x":[0,1],"photos":[`+data+`]}`)
	for _, want := range []string{`\"photos\" LIST of IMAGE, 1 of 1`, `"picture":"data:image/png`,
		`"text":"\"1\"","type":"\"label\" STRING"`} {
		if !strings.Contains(got, want) {
			t.Errorf("%s is not in %s", want, got)
		}
	}
}

func TestMiddlewareLeavesOtherFormatsAlone(t *testing.T) {
	_, router := start(t, `{version: 1, ensembles: {e: {inputs: {x: int64}, outputs: {y: x}}}}`, nil)
	if got := ask(router, http.MethodPost, "/predict", `{"x": 1}`); strings.TrimSpace(got) != `200 {"y":1}` {
		t.Errorf("got %s", got)
	}
}

func TestARectangleThatAStepMadeIsAnArrayInProtobuf(t *testing.T) {
	_, door := start(t, `pipeline: {steps: [{"@type": CLASSIFIER_OUTPUT, topN: 2, returnLabel: false}]}`, nil)
	reply := ask(door, http.MethodPost, "/predict", `{"y": [[1.0, 3.0], [4.0, 2.0]]}`, "Content-Type", "application/json", "Accept",
		"application/octet-stream")
	out, err := record.FromProto([]byte(strings.TrimPrefix(reply, "200 ")))
	if prob, _ := out.Value("prob").(tensor.Tensor); err != nil || !prob.Equal(tensor.New([]float64{3, 1, 4, 2}, 2, 2)) {
		t.Errorf("got %q, %v", reply, err)
	}
}
