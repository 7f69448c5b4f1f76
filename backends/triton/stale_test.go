package triton_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/postprocess/nearest"
)

// encoder is a model on a server of its own. It gives one vector for the text "a" and another for any other.
type encoder struct {
	t          *testing.T
	repository string
	server     *testenv.TritonServer
}

func startEncoder(t *testing.T) *encoder {
	t.Helper()
	e := &encoder{t: t, repository: t.TempDir()}
	e.write(1, "[1, 0]", "")
	e.server = testenv.Triton(t, e.repository)
	return e
}

func (e *encoder) write(version int, vector, settings string) {
	e.t.Helper()
	for name, text := range map[string]string{
		"config.pbtxt": `backend: "python" max_batch_size: 8 instance_group { kind: KIND_CPU }
input { name: "text" data_type: TYPE_STRING dims: 1 } output { name: "embedding" data_type: TYPE_FP32 dims: 2 } ` + settings,
		fmt.Sprintf("%d/model.py", version): `import numpy as np, triton_python_backend_utils as pb
A = ` + vector + `
class TritonPythonModel:
    def execute(self, requests):
        texts = [pb.get_input_tensor_by_name(r, "text").as_numpy() for r in requests]
        vectors = [np.array([A if t[0] == b"a" else A[::-1] for t in rows], np.float32) for rows in texts]
        return [pb.InferenceResponse([pb.Tensor("embedding", v)]) for v in vectors]
`,
	} {
		path := filepath.Join(e.repository, "encoder", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			e.t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			e.t.Fatal(err)
		}
	}
}

func (e *encoder) release(version int, vector, settings string) {
	e.t.Helper()
	e.write(version, vector, settings)
	if err := direct(e.t, e.server).Load(e.t.Context(), "encoder", client.Override{}); err != nil {
		e.t.Fatal(err)
	}
}

func (e *encoder) open(pool, cache, ensemble string) *dag.Plan {
	e.t.Helper()
	return dagtest.Open(e.t, fmt.Sprintf(`{version: 1, default: %s, cache: {timeout: 30s, %s}, triton: {p: {%s}}, ensembles: {
embed: {cache: true, inputs: {text: string}, steps: [{name: m, kind: triton, model: encoder}], outputs: {v: m.embedding}},
direct: {inputs: {text: string}, steps: [{name: m, kind: triton, model: encoder}], outputs: {embedding: m.embedding}},
triage: {inputs: {text: string}, outputs: {label: n.label, score: n.score},
  steps: [{name: q, kind: ensemble, ensemble: direct}, {name: n, kind: nearest, embedder: direct, labels: {first: a, other: b}}]}}}`,
		ensemble, cache, pool), kind, dag.EnsembleKind, nearest.Kind)
}

func TestAnswersFollowTheModel(t *testing.T) {
	e := startEncoder(t)
	pool := on("grpc://" + e.server.GRPC)
	redis := fmt.Sprintf("redis: %q", testenv.Redis(t).URL)
	const twoRefreshes = 400 * time.Millisecond
	running := e.open(pool, "", "embed")
	triage := e.open(pool, "", "triage")
	for _, plan := range []*dag.Plan{running, e.open(pool, redis, "embed")} {
		dagtest.Expect(t, plan, `{"text": ["a", "b"]}`, `{"v": [[1, 0], [0, 1]]}`)
	}

	e.release(1, "[0, 1]", "")
	time.Sleep(twoRefreshes)
	for _, plan := range []*dag.Plan{running, e.open(pool, redis, "embed")} {
		dagtest.Expect(t, plan, `{"text": "a"}`, `{"v": [0, 1]}`)
		dagtest.Expect(t, plan, `{"text": "b"}`, `{"v": [1, 0]}`)
	}
	dagtest.Expect(t, triage, `{"text": "a"}`, `{"label": "first", "score": 1}`)

	// With no rechecks, only the key can tell a new config.
	unchecked := e.open(pool, "recheck: 1h", "embed")
	dagtest.Expect(t, unchecked, `{"text": "a"}`, `{"v": [0, 1]}`)
	e.release(1, "[3, 4]", `parameters { key: "weights" value { string_value: "new" } }`)
	eventually(t, "the new config is a miss", func() bool { answer, _ := cached(t, unchecked, "a"); return answer.Float32s()[0] == 3 })

	e.release(2, "[1, 0]", "")
	time.Sleep(twoRefreshes)
	dagtest.Expect(t, triage, `{"text": "a"}`, `{"label": "first", "score": 1}`)
}

func TestCacheKeysCoverThePool(t *testing.T) {
	server := first.Get(t)
	section := fmt.Sprintf("cache: {redis: %q, timeout: 30s, recheck: 1h, max_bytes: 0}\ntriton:", testenv.Redis(t).URL)
	plan := func(pool string) *dag.Plan {
		return open(t, strings.Replace(echo(pool, "cache: true"), "triton:", section, 1))
	}
	grpc := "grpc://" + server.GRPC
	http := "http://" + server.HTTP
	staging := plan(on(grpc, http))
	eventually(t, "the answer is cached", func() bool { _, hit := cached(t, staging, "a"); return hit })
	for pool, want := range map[string]bool{
		on(http, grpc) + ", eject_for: 1m": true,
		on(grpc):                           false,
		on(grpc, http) + ", headers: {X-Env: prod}": false,
	} {
		if _, hit := cached(t, plan(pool), "a"); hit != want {
			t.Errorf("with %s, a hit: %t", pool, hit)
		}
	}
}

func TestNearestRefusesASplitEmbedder(t *testing.T) {
	_, err := dagtest.Load(t, fmt.Sprintf(`{version: 1, default: e, triton: {p: {%s}}, ensembles: {
embed: {inputs: {text: string}, outputs: {v: m.version},
  steps: [{name: m, kind: triton, model: version, split: [{version: 1, weight: 1}, {version: 2, weight: 1}]}]},
e: {inputs: {embedding: "fp32[2]"}, steps: [{name: n, kind: nearest, embedder: embed, labels: {a: a}}], outputs: {label: n.label}}}}`,
		on("grpc://"+first.Get(t).GRPC)), kind, nearest.Kind)
	dagtest.ExpectError(t, err, "has a split among models")
}
