package e2e_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// A rival is Triton or tutti, serving the repository of conformanceRepository.
type rival struct {
	url, address string // of HTTP and of gRPC
	pb.GRPCInferenceServiceClient
}

func newRival(t *testing.T, url, address string) rival {
	t.Helper()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return rival{url, address, pb.NewGRPCInferenceServiceClient(conn)}
}

// conformanceRepository puts the models of the folder conformance together with some that other tests use too.
func conformanceRepository(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	copies := [][2]string{{"conformance", "."}, {"conformance/scale/1", "scale/2"}, {"conformance/scale/1", "scale/3"}}
	for _, model := range []string{"count", "double", "echo", "queue", "total", "types"} {
		copies = append(copies, [2]string{filepath.Join(testenv.TritonModels(), model), model})
	}
	for _, c := range copies {
		if err := os.CopyFS(filepath.Join(root, c[1]), os.DirFS(c[0])); err != nil {
			t.Fatal(err)
		}
	}
	for _, ensemble := range []string{"chain", "mixed", "spoken"} { // git keeps no empty folder
		if err := os.Mkdir(filepath.Join(root, ensemble, "1"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// TestConformance sends the same requests to Triton and to tutti, which serve the same folder with the same flags.
// Each difference that a case allows is in docs/migration.md.
func TestConformance(t *testing.T) {
	root := conformanceRepository(t)
	flags := testenv.Load("chain", "count", "mixed", "spoken", "total", "types")
	theirs := testenv.Triton(t, root, flags...)
	t.Setenv("PATH", filepath.Join(testenv.Root(), ".venv-triton", "bin")+string(filepath.ListSeparator)+os.Getenv("PATH"))
	ours := serve(t, append(flags, "--model-repository="+root, "--model-control-mode=explicit", "--allow=admin,debug")...)
	triton := newRival(t, "http://"+theirs.HTTP, theirs.GRPC)
	tutti := newRival(t, ours.url, ours.grpc)

	t.Run("routes", func(t *testing.T) { compareRoutes(t, triton, tutti, routeCases) })
	t.Run("inference", func(t *testing.T) { compareInference(t, triton, tutti) })
	t.Run("streams", func(t *testing.T) { compareStreams(t, triton, tutti) })
	t.Run("streams of the fleet", func(t *testing.T) {
		front := serve(t,
			testenv.File(t, "tutti.yaml", "version: 1\ntriton: {all: {servers: [\"grpc://"+theirs.GRPC+"\"], expose: true}}\n"))
		fleet := newRival(t, front.url, front.grpc)
		compareStreams(t, triton, fleet)
		compareRoutes(t, triton, fleet, slices.DeleteFunc(slices.Clone(routeCases), func(c routeCase) bool {
			return !strings.Contains(c.call, "count/") && !strings.Contains(c.call, "split/")
		}))
		runClients(t, fleet.url, fleet.address, decoupledChecks, "decoupled")
	})
	t.Run("statistics", func(t *testing.T) { compareStatistics(t, triton, tutti) })
	t.Run("perf_analyzer", func(t *testing.T) { runPerfAnalyzer(t, tutti) })
	t.Run("tritonclient", func(t *testing.T) {
		runClients(t, triton.url, triton.address, decoupledChecks+controlChecks, "decoupled", "control")
		runClients(t, tutti.url, tutti.address, commonChecks+decoupledChecks+controlChecks, "common", "decoupled", "control")
	})
}

// A routeCase is an HTTP request, as METHOD PATH BODY. Replies that succeed must be the same JSON, or events of it.
type routeCase struct {
	call string
	// A deliberate difference has the status of each.
	triton, tutti int
}

func inferBody(model, name, datatype, shape, rest string) string {
	return `POST /v2/models/` + model + `/infer {"inputs":[{"name":"` + name +
		`","datatype":"` + datatype + `","shape":` + shape + `,` + rest + `}]}`
}

var routeCases = []routeCase{
	{call: "GET /v2/health/live"},
	{call: "GET /v2/health/ready"},
	{call: "GET /v2/models/double"},
	{call: "GET /v2/models/types"},
	{call: "GET /v2/models/chain"},
	{call: "GET /v2/models/scale"},
	{call: "GET /v2/models/scale/versions/01"},
	{call: "GET /v2/models/scale/versions/2"},
	{call: "GET /v2/models/scale/versions/3/ready"},
	{call: "GET /v2/models/double/config"},
	{call: "GET /v2/models/scale/versions/1/config"},
	{call: "GET /v2/models/total/config"},
	{call: "GET /v2/models/split/config"},
	{call: "GET /v2/models/chain/config"},
	{call: "GET /v2/models/spoken/config"},
	{call: "GET /v2/models/queue"},
	{call: "GET /v2/models/nope/config"},
	{call: "GET /v2/models/queue/ready", triton: 400, tutti: 404},
	{call: "GET /v2/models/nope/stats", triton: 400, tutti: 404},
	{call: "GET /v2/models/double/infer"},
	{call: "GET /v2/systemsharedmemory/status", triton: 200, tutti: 501},
	{call: "GET /v2/logging", triton: 200, tutti: 501},
	{call: "POST /v2/repository/index"},
	{call: `POST /v2/repository/index {"ready":true}`},
	{call: "POST /v2/repository/models/nope/unload"},
	{call: "POST /v2/repository/models/nope/load", triton: 500, tutti: 400},
	{call: `POST /v2/repository/models/nope/load {"parameters":{"config":"{}"}}`, triton: 500, tutti: 501},

	{call: inferBody("echo", "text", "BYTES", "[2,1]", `"data":[["a"],["\u00e9\n"]]`)},
	{call: inferBody("types", "UINT64", "UINT64", "[1,1]", `"data":[18446744073709551615]`)},
	{call: inferBody("types", "FP32", "FP32", "[1,2]", `"data":[1,-2.5e3]`)},
	{call: inferBody("types", "FP32", "FP32", "[1,-1]", `"data":[1]`), triton: 500, tutti: 400},
	{call: inferBody("types", "FP32", "FP32", "[1,2]", `"data":[1]`), triton: 500, tutti: 400},
	{call: inferBody("types", "FP32", "FP32", "[1,1]", `"data":["a"]`), triton: 500, tutti: 400},
	{call: inferBody("types", "FP32", "FP32", "[2,3]", `"data":[[1,2],[3,4],[5,6]]`), triton: 200, tutti: 400},
	{call: inferBody("types", "FP16", "FP16", "[1,1]", `"data":[1]`), triton: 400, tutti: 200},
	{call: inferBody("types", "INT32", "INT32", "[1,1]", `"data":[1.0]`), triton: 500, tutti: 200},
	{call: inferBody("types", "UINT8", "UINT8", "[1,1]", `"data":[256]`), triton: 200, tutti: 400},
	{call: inferBody("types", "FP32", "FLOAT", "[1,1]", `"data":[1]`)},
	{call: inferBody("double", "x", "FP32", "[0,1]", `"data":[]`)},
	{call: `POST /v2/models/echo/generate {"text":"a","n":9007199254740993}`, triton: 200, tutti: 400},
	{call: inferBody("count", "n", "INT32", "[1]", `"data":[1]`)},
	{call: `POST /v2/models/echo/infer {"inputs":`, triton: 500, tutti: 400},

	{call: `POST /v2/models/echo/generate {"text":["a","b"]}`},
	{call: `POST /v2/models/scale/generate {"x":[1,2,3,4],"id":"r"}`},
	{call: `POST /v2/models/scale/versions/1/generate {"parameters":{"x":[1,2,3,4]}}`},
	{call: `POST /v2/models/scale/generate {"x":[1,2,3]}`},
	{call: `POST /v2/models/chain/generate {"x":1.5,"colour":"red"}`},
	{call: `POST /v2/models/chain/generate {"x":[]}`},
	{call: `POST /v2/models/chain/generate {"x":1,"list":[1]}`},
	{call: `POST /v2/models/chain/generate {}`},
	{call: `POST /v2/models/count/generate {"n":1}`},
	{call: `POST /v2/models/count/generate {"n":2}`, triton: 200, tutti: 400},
	{call: `POST /v2/models/count/generate_stream {"n":0}`},
	{call: `POST /v2/models/count/generate_stream {"n":50,"id":"r"}`},
	{call: `POST /v2/models/echo/generate_stream {"text":"a\n\ndata: b"}`},
	{call: `POST /v2/models/split/generate_stream {"text":"a bc fail"}`},
	{call: `POST /v2/models/split/generate_stream {"text":"fail"}`, triton: 400, tutti: 500},
	{call: `POST /v2/models/spoken/generate_stream {"text":["a b","c d"]}`},
	{call: `POST /v2/models/nope/generate_stream {}`},
}

func compareRoutes(t *testing.T, triton, tutti rival, cases []routeCase) {
	for _, c := range cases {
		parts := append(strings.SplitN(c.call, " ", 3), "")
		call := func(r rival) (int, string) {
			got, err := (&server{url: r.url}).send(t.Context(), parts[0], parts[1], parts[2])
			if err != nil {
				t.Fatalf("%s: %v", c.call, err)
			}
			return got.status, got.body
		}
		theirStatus, theirs := call(triton)
		ourStatus, ours := call(tutti)
		alike := theirStatus == ourStatus && (ourStatus != 200 || canonicalReply(theirs) == canonicalReply(ours))
		if c.triton == 0 && !alike || c.triton != 0 && (theirStatus != c.triton || ourStatus != c.tutti) {
			t.Errorf("%s\nTriton: %d %s\n tutti: %d %s", c.call, theirStatus, canonicalReply(theirs), ourStatus, canonicalReply(ours))
		}
	}
}

// canonicalReply respells each line of a reply that holds JSON.
func canonicalReply(body string) (canonical string) {
	for line := range strings.Lines(body) {
		text, isEvent := strings.CutPrefix(line, "data: ")
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		var value any
		if decoder.Decode(&value) == nil {
			spelled, _ := json.Marshal(canonicalValue(value))
			line = string(spelled)
			if isEvent {
				line = "data: " + line + "\n"
			}
		}
		canonical += line
	}
	return canonical
}

// canonicalValue leaves out what may differ: the words of an error, the order of tensors, the .0 of a whole number,
// the sequence that Triton's ensembles make up, and the fields that are empty, of which a later Triton has more.
func canonicalValue(value any) any {
	switch v := value.(type) {
	case json.Number:
		return json.Number(strings.TrimSuffix(v.String(), ".0"))
	case []any:
		for i := range v {
			v[i] = canonicalValue(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = canonicalValue(v[key])
			if spelled, _ := json.Marshal(v[key]); slices.Contains([]string{"0", "false", `""`, "{}"}, string(spelled)) {
				delete(v, key)
			}
		}
		if _, failed := v["error"]; failed {
			v["error"] = true
		}
		if outputs, ok := v["outputs"].([]any); ok && v["model_name"] != nil {
			name := func(output any) string { return output.(map[string]any)["name"].(string) }
			slices.SortFunc(outputs, func(a, b any) int { return strings.Compare(name(a), name(b)) })
		}
	}
	return value
}
