package e2e_test

import (
	"cmp"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// guardedConfig has, for two owners, an ensemble that every door can call and one that ranks.
const guardedConfig = `
version: 1
default: theirs
ensembles:
  ours: &embed
    expose: true
    inputs: {text: string}
    steps: [{name: words, kind: template, template: "{{text}}!"}, {name: vector, kind: constant, value: [0.5, 0.5]}]
    outputs: {embedding: vector.output, text: words.text}
  theirs: *embed
  ours-rank: &rank
    inputs: {query: string, text: string}
    steps: [{name: score, kind: constant, value: 0.5}]
    outputs: {score: score.output}
  theirs-rank: *rank
`

const accessFile = `
version: 1
keys:
  - {name: root, key: root-0123456789abcdef, ensembles: "*", rights: [admin, debug]}
  - {name: team, key: team-0123456789abcdef, ensembles: [ours, ours-rank]}
  - {name: slow, key: slow-0123456789abcdef, ensembles: "*", rate: 0.001}
`

func bearer(name string) string {
	if name == "" {
		return ""
	}
	return "Bearer " + name + "-0123456789abcdef"
}

// way is one way to reach an ensemble. It returns the status as HTTP has it.
type way struct {
	name string
	runs bool
	call func(ensemble, authorization string) int
}

func dialGRPC(t *testing.T, address string, options ...grpc.DialOption) pb.GRPCInferenceServiceClient {
	t.Helper()
	conn, err := grpc.NewClient(address, append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return pb.NewGRPCInferenceServiceClient(conn)
}

func inferText(model, text string) *pb.ModelInferRequest {
	return &pb.ModelInferRequest{ModelName: model, Inputs: []*pb.ModelInferRequest_InferInputTensor{
		{Name: "text", Datatype: "BYTES", Shape: []int64{1, 1}, Contents: &pb.InferTensorContents{BytesContents: [][]byte{[]byte(text)}}},
	}}
}

func waysInto(t *testing.T, s *server) (ways []way) {
	t.Helper()
	const v2 = `{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1, 1], "data": ["a"]}]}`
	for _, route := range [][]string{
		{"POST", "/predict/NAME", "a"},
		{"POST", "/predict/NAME", "a", "Accept", "text/event-stream"},
		{"POST", "/v2/models/NAME/infer", v2},
		{"POST", "/v2/models/NAME/versions/1/infer", v2},
		{"POST", "/v2/models/NAME/generate", `{"text": "a"}`},
		{"POST", "/v2/models/NAME/generate_stream", `{"text": "a"}`},
		{"POST", "/invocations", `{"text": "a"}`, "X-Amzn-Sagemaker-Custom-Attributes", "tfs-model-name=NAME"},
		{"POST", "/v1/models/NAME:predict", `{"instances": ["a"]}`},
		{"POST", "/v1/embeddings", `{"model": "NAME", "input": "a"}`},
		{"POST", "/rerank", `{"model": "NAME-rank", "query": "q", "texts": ["a"]}`},
		{"GET", "/v2/models/NAME", ""},
		{"GET", "/v2/models/NAME/config", ""},
		{"GET", "/v2/models/NAME/stats", ""},
		{"GET", "/v1/models/NAME", ""},
		{"GET", "/v1/models/NAME/metadata", ""},
	} {
		ways = append(ways, way{strings.Join(route, " "), route[0] == "POST", func(ensemble, authorization string) int {
			parts := strings.Split(strings.ReplaceAll(strings.Join(route, "\n"), "NAME", ensemble), "\n")
			got := s.ask(t, parts[0], parts[1], parts[2], append(parts[3:], "Authorization", authorization)...)
			header := map[int]string{401: "Www-Authenticate", 429: "Retry-After"}[got.status]
			if header != "" && got.header.Get(header) == "" {
				t.Errorf("%s: a %d has no %s", route, got.status, header)
			}
			return got.status
		}})
	}
	client := dialGRPC(t, s.grpc)
	statuses := map[codes.Code]int{
		codes.OK:                200,
		codes.Unauthenticated:   401,
		codes.PermissionDenied:  403,
		codes.NotFound:          404,
		codes.ResourceExhausted: 429,
	}
	return append(ways,
		way{"ModelInfer", true, func(ensemble, authorization string) int {
			_, err := client.ModelInfer(metadata.AppendToOutgoingContext(t.Context(), "authorization", authorization),
				inferText(ensemble, "a"))
			return statuses[status.Code(err)]
		}},
		way{"ModelMetadata", false, func(ensemble, authorization string) int {
			_, err := client.ModelMetadata(metadata.AppendToOutgoingContext(t.Context(), "authorization", authorization),
				&pb.ModelMetadataRequest{Name: ensemble})
			return statuses[status.Code(err)]
		}},
		way{"ModelStreamInfer", true, func(ensemble, authorization string) int {
			ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", authorization, "triton_grpc_error", "true")
			stream, err := client.ModelStreamInfer(ctx)
			if err != nil {
				return 0
			}
			_ = stream.Send(inferText(ensemble, "a"))
			_ = stream.CloseSend() // Recv has the cause of a failure
			response, err := stream.Recv()
			if response.GetErrorMessage() != "" {
				t.Errorf("the stream went on after %q", response.GetErrorMessage())
			}
			return statuses[status.Code(err)]
		}})
}

func TestAccessIsTheSameThroughEveryDoor(t *testing.T) {
	keys := testenv.File(t, "access.yaml", accessFile)
	s := serve(t, testenv.File(t, "c.yaml", guardedConfig), "--access", keys, "--cors-origin", "https://app.example")
	s.ask(t, "POST", "/predict", "a", "Authorization", bearer("slow")) // which spends its one request
	for _, w := range waysInto(t, s) {
		for _, c := range []struct {
			key, ensemble string
			want, looking int // the second is for a route that runs nothing, if it differs
		}{
			{"", "ours", 401, 0}, {"wrong", "ours", 401, 0}, {"", "missing", 401, 0},
			{"team", "ours", 200, 0}, {"team", "theirs", 403, 0}, {"team", "missing", 403, 0},
			{"root", "theirs", 200, 0}, {"slow", "ours", 429, 200},
		} {
			want := c.want
			if !w.runs {
				want = cmp.Or(c.looking, want)
			}
			if got := w.call(c.ensemble, bearer(c.key)); got != want {
				t.Errorf("%s: key %q for %s got %d, want %d", w.name, c.key, c.ensemble, got, want)
			}
		}
	}

	t.Run("rights", func(t *testing.T) {
		checkRights(t, s)
	})
	t.Run("a key learns nothing of the others' ensembles", func(t *testing.T) {
		checkOthersAreHidden(t, s)
	})
	t.Run("probes and preflights need no key", func(t *testing.T) {
		checkKeylessRoutes(t, s)
	})
	t.Run("a reload withdraws a key, and a broken file changes nothing", func(t *testing.T) {
		checkAccessReload(t, s, keys)
	})
	if strings.Contains(s.log(), "0123456789abcdef") {
		t.Errorf("a key is in the log:\n%s", s.log())
	}
}

func checkRights(t *testing.T, s *server) {
	for _, route := range privileged {
		for key, want := range map[string]int{"": 401, "team": 403, "root": 200} {
			if got := s.ask(t, route[0], route[1], route[2], "Authorization", bearer(key)); got.status != want {
				t.Errorf("%s: key %q got %d %.200s, want %d", route, key, got.status, got.body, want)
			}
		}
	}
}

func checkOthersAreHidden(t *testing.T, s *server) {
	for _, route := range [][2]string{
		{"POST", "/v2/repository/index"}, {"GET", "/v2/models/stats"}, {"GET", "/v1/models"}, {"GET", "/openapi.json"},
		{"POST", "/predict"}, {"POST", "/invocations"}, {"GET", "/metrics"},
	} {
		got := s.ask(t, route[0], route[1], "", "X-Api-Key", "team-0123456789abcdef")
		if strings.Contains(got.body, "theirs") || got.status == 401 || got.status == 404 {
			t.Errorf("%s: %d %.300s", route, got.status, got.body)
		}
	}
}

func checkKeylessRoutes(t *testing.T, s *server) {
	for path, want := range map[string]int{"/v2/health/live": 200, "/v2/health/ready": 200, "/ping": 200, "/metrics": 401} {
		if got := s.ask(t, "GET", path, ""); got.status != want {
			t.Errorf("%s: %d", path, got.status)
		}
	}
	for origin, want := range map[string]string{"https://app.example": "https://app.example", "https://other.example": ""} {
		got := s.ask(t, "OPTIONS", "/predict", "", "Origin", origin,
			"Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "authorization")
		if allowed := got.header.Get("Access-Control-Allow-Origin"); allowed != want || got.status != http.StatusNoContent {
			t.Errorf("%s: %d, and %q is allowed", origin, got.status, allowed)
		}
	}
}

func checkAccessReload(t *testing.T, s *server, keys string) {
	for _, c := range []struct {
		file         string
		reload, team int
	}{{accessFile + "  - {name: new}", 400, 200}, {strings.ReplaceAll(accessFile, "team-", "crew-"), 200, 401}} {
		replace(t, keys, c.file)
		reload := s.ask(t, "POST", "/admin/reload", "", "Authorization", bearer("root"))
		team := s.ask(t, "POST", "/predict/ours", "a", "Authorization", bearer("team"))
		if reload.status != c.reload || team.status != c.team {
			t.Errorf("the reload got %d %s, and then the key %d", reload.status, reload.body, team.status)
		}
	}
}

func TestAccessIsTheSameThroughKonduitsDoors(t *testing.T) {
	site := filepath.Dir(testenv.File(t, "index.html", "hello"))
	s := serve(t, "-c", fmt.Sprintf("{staticContentRoot: %q, pipeline: {steps: []}}", site),
		"--access", testenv.File(t, "access.yaml", accessFile))
	s.ask(t, "POST", "/predict", "{}", "Authorization", bearer("slow")) // which spends its one request
	for _, c := range []struct {
		key          string
		want, static int
		code         codes.Code
	}{
		{"", 401, 401, codes.Unauthenticated}, {"wrong", 401, 401, codes.Unauthenticated}, {"team", 403, 403, codes.PermissionDenied},
		{"root", 200, 200, codes.OK}, {"slow", 429, 200, codes.ResourceExhausted},
	} {
		got := s.ask(t, "POST", "/predict", "{}", "Content-Type", "application/json", "Authorization", bearer(c.key))
		static := s.ask(t, "GET", "/static-content", "", "Authorization", bearer(c.key))
		_, err := callKonduit(metadata.AppendToOutgoingContext(t.Context(), "authorization", bearer(c.key)), s.grpc, nil)
		if got.status != c.want || static.status != c.static || status.Code(err) != c.code {
			t.Errorf("key %q got %d from /predict, %d for static content and %v over gRPC", c.key, got.status, static.status, err)
		}
	}
}

// privileged are requests that need a right.
var privileged = [][3]string{
	{"POST", "/admin/reload", ""},
	{"GET", "/debug/pprof/goroutine", ""},
	{"GET", "/", ""},
	{"GET", "/console/api/status", ""},
	{"GET", "/console/api/ensemble?name=ours", ""},
	{"POST", "/console/api/try?name=ours", `{"text": "a"}`},
	{"POST", "/predict/ours", `{"text": "a", "_outputs": ["words.text"]}`},
	{"POST", "/v2/models/ours/infer",
		`{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1, 1], "data": ["a"]}], "outputs": [{"name": "words.text"}]}`},
}

func TestAnEmptyPathTurnsNoGuardOff(t *testing.T) {
	config := testenv.File(t, "c.yaml", guardedConfig)
	for _, flag := range []string{"--access", "--tls-cert", "--tls-key", "--tls-client-ca"} {
		expectParts(t, tutti(t, "", "serve", config, "--http", "127.0.0.1:-1", flag, "").stderr, flag+" is empty")
	}
}

func TestCacheEntriesBelongToTheirCaller(t *testing.T) {
	config := testenv.File(t, "c.yaml", strings.Replace(guardedConfig, "expose: true", "cache: true", 1))
	for share, others := range map[string]string{"": "tutti; fwd=miss", "callers_share: true": "tutti; hit"} {
		s := serve(t, config, "--access", testenv.File(t, "access.yaml", accessFile+"anonymous: {ensembles: ours}\n"+share))
		for i, c := range [][2]string{
			{"team", "tutti; fwd=miss"}, {"team", "tutti; hit"}, {"root", others}, {"", others}, {"", "tutti; hit"},
		} {
			if got := s.ask(t, "POST", "/predict/ours", "a", "Authorization", bearer(c[0])).header.Get("Cache-Status"); got != c[1] {
				t.Errorf("with %q, request %d by %q: %q, want %q", share, i, c[0], got, c[1])
			}
		}
	}
}
