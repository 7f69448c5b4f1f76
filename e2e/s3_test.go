package e2e_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

const (
	// scaleConfig is that of a model with one number in and one out.
	scaleConfig = `input {name: "x" data_type: TYPE_FP32 dims: 1} output {name: "y" data_type: TYPE_FP32 dims: 1} `
	// filedFactor is a Python model that reads its factor from a file for each request, and counts the requests in thousands.
	filedFactor = `import os, triton_python_backend_utils as pb
class TritonPythonModel:
    def initialize(self, args): self.calls = -1
    def execute(self, requests):
        self.calls += 1
        factor = float(open(os.path.join(os.path.dirname(__file__), "..", "factor")).read())
        x = pb.get_input_tensor_by_name(requests[0], "x").as_numpy()
        return [pb.InferenceResponse([pb.Tensor("y", x * factor + 1000 * self.calls)])]
`
	weightsApart = `import sys, numpy, onnx
m = onnx.load(sys.argv[1])
m.graph.initializer.extend(onnx.numpy_helper.from_array(numpy.float32([1]), name) for name in ("factor", "data.one"))
onnx.save(m, sys.argv[1], save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)`
)

// float32Bytes has the raw weights of some factors.
var float32Bytes = map[int]string{1: "\x00\x00\x80\x3f", 2: "\x00\x00\x00\x40", 3: "\x00\x00\x40\x40"}

// bucketOfModels is a bucket, with an ONNX model that multiplies by the weights in the file beside it.
type bucketOfModels struct {
	testenv.Bucket
	graph string
}

func (b bucketOfModels) putONNX(t *testing.T, folder string, factor int) {
	b.Put(t, folder+"/factor", float32Bytes[factor])
	b.Put(t, folder+"/data.one", float32Bytes[1])
	b.Put(t, folder+"/model.onnx", b.graph)
}

// scaled returns what a model answers for 1, or else the reply's status.
func (s *server) scaled(t *testing.T, model string) string {
	got := s.post(t, "/v2/models/"+model+"/infer", `{"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]}`)
	if _, data, found := strings.Cut(got.body, `"data":[`); found {
		data, _, _ = strings.Cut(data, "]")
		return data
	}
	return fmt.Sprint("status ", got.status)
}

func (s *server) expectScaled(t *testing.T, model, want string) {
	t.Helper()
	if got := s.scaled(t, model); got != want {
		t.Errorf("%s answers %s, expected %s:\n%s", model, got, want, s.log())
	}
}

func (s *server) mustPost(t *testing.T, path string) {
	t.Helper()
	if got := s.post(t, path, ""); got.status != http.StatusOK {
		t.Fatalf("%s: %d %s\n%s", path, got.status, got.body, s.log())
	}
}

// useEmptyS3Cache gives a test a cache with no s3:// files, and with the user's ONNX Runtime and hub.
// It returns a function that counts the copies of files with a name.
func useEmptyS3Cache(t *testing.T) (copies func(name string) int) {
	own, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	cache := t.TempDir()
	entries, _ := os.ReadDir(filepath.Join(own, "tutti"))
	err = os.Mkdir(filepath.Join(cache, "tutti"), 0o700)
	for _, entry := range entries {
		if err == nil && entry.Name() != "s3" {
			err = os.Symlink(filepath.Join(own, "tutti", entry.Name()), filepath.Join(cache, "tutti", entry.Name()))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("XDG_CACHE_HOME", cache)
	return func(name string) (count int) {
		_ = filepath.WalkDir(filepath.Join(cache, "tutti", "s3"), func(path string, _ fs.DirEntry, _ error) error {
			if filepath.Base(path) == name {
				count++
			}
			return nil
		})
		return count
	}
}

func TestS3(t *testing.T) {
	var s3 testenv.S3Server
	t.Cleanup(s3.Close)
	b := bucketOfModels{Bucket: s3.Bucket(t)}
	b.Setenv(t)
	model := testenv.ONNX(t, `g (float[1] x) => (float[1] y) { z = Mul(x, factor)  y = Mul(z, "data.one") }`)
	testenv.Python(t, nil, "-c", weightsApart, model)
	b.graph = string(testenv.Read(t, model))
	tokenizer := string(testenv.Read(t, testenv.Hub(t, "hf://sentence-transformers/all-MiniLM-L6-v2/tokenizer.json")))

	t.Run("a repository reloads", b.testRepositoryReloads)
	t.Run("a repository is polled", b.testRepositoryIsPolled)
	t.Run("a repository is loaded by request", b.testExplicitControl)
	t.Run("a repository is loaded on demand", b.testRepositoryOnDemand)
	t.Run("a repository is checked and pulled", b.testCommands)
	t.Run("a load on demand gets the files that were checked", b.testOnDemand)
	t.Run("a lone file gets a config", b.testLoneFile)
	t.Run("a step's files", func(t *testing.T) { b.testStepFiles(t, tokenizer) })
}

func (b bucketOfModels) testRepositoryReloads(t *testing.T) {
	copies := useEmptyS3Cache(t)
	b.putONNX(t, "reload/onnx/1", 2)
	b.putONNX(t, "reload/removed/1", 1)
	b.Put(t, "reload/python/config.pbtxt", scaleConfig+`backend: "python" version_policy {all {}}`)
	b.Put(t, "reload/python/factor", "5")
	b.Put(t, "reload/python/2/model.py", filedFactor)
	s := serve(t, "--model-repository", "s3://"+b.Address+"/"+b.Name+"/reload", "--python", venvPython(t))
	s.expectScaled(t, "onnx", "2")
	s.expectScaled(t, "python", "5")

	// Only external weights change, and the Python model gains a version while the first runs on.
	b.Put(t, "reload/onnx/1/factor", float32Bytes[3])
	b.putONNX(t, "reload/added/1", 1)
	b.Put(t, "reload/python/1/model.py", filedFactor)
	b.Delete(t, "reload/removed/1/model.onnx", "reload/removed/1/factor", "reload/removed/1/data.one")
	s.expectScaled(t, "onnx", "2")
	s.mustPost(t, "/admin/reload")
	s.expectScaled(t, "onnx", "3")
	s.expectScaled(t, "added", "1")
	s.expectScaled(t, "python/versions/2", "1005")
	s.expectScaled(t, "python/versions/1", "5")
	if got := s.scaled(t, "removed"); !strings.HasPrefix(got, "status") {
		t.Errorf("the removed model answers %s", got)
	}

	// A refused reload has fetched the new factor, and the running model still reads its own.
	b.Put(t, "reload/python/factor", "7")
	b.Delete(t, "reload/onnx/1/factor")
	expectParts(t, s.post(t, "/admin/reload", "").body, "still serves", "reload/onnx/1/factor: the bucket has no such key")
	s.expectScaled(t, "python/versions/2", "2005")
	s.expectScaled(t, "onnx", "3")

	b.putONNX(t, "reload/onnx/2", 1)
	if err := s.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	eventually(t, "SIGHUP has reloaded", func() bool { return s.scaled(t, "onnx") == "1" })
	s.expectScaled(t, "python/versions/2", "7")
	eventually(t, "only the served graphs are kept", func() bool { return copies("model.onnx") == 2 })
}

func (b bucketOfModels) testRepositoryIsPolled(t *testing.T) {
	useEmptyS3Cache(t)
	b.putONNX(t, "poll/m/1", 2)
	s := serve(t, b.Ref("poll"), "--model-control-mode", "poll")
	b.putONNX(t, "poll/m/2", 3)
	eventually(t, "the new version serves", func() bool { return s.scaled(t, "m") == "3" })
}

func (b bucketOfModels) testExplicitControl(t *testing.T) {
	copies := useEmptyS3Cache(t)
	b.putONNX(t, "explicit/idle/1", 2)
	s := serve(t, b.Ref("explicit"), "--model-control-mode", "explicit")
	for _, factor := range []int{2, 3} {
		b.putONNX(t, "explicit/late/1", factor)
		s.mustPost(t, "/v2/repository/models/late/load")
		s.expectScaled(t, "late", fmt.Sprint(factor))
	}
	if got := copies("model.onnx"); got != 1 {
		t.Errorf("%d models were downloaded for one that was loaded", got)
	}
}

func (b bucketOfModels) testRepositoryOnDemand(t *testing.T) {
	useEmptyS3Cache(t)
	b.putONNX(t, "lazy/kept/1", 2)
	b.putONNX(t, "lazy/changed/1", 2)
	s := serve(t, b.Ref("lazy"), "--model-control-mode", "on-demand")
	b.putONNX(t, "lazy/changed/1", 3)
	s.expectScaled(t, "changed", "2") // as it was read
	s.mustPost(t, "/v2/repository/models/changed/load")
	s.expectScaled(t, "changed", "3")
	s.expectScaled(t, "kept", "2")
}

func (b bucketOfModels) testCommands(t *testing.T) {
	copies := useEmptyS3Cache(t)
	b.putONNX(t, "pull/m/1", 1)
	b.putONNX(t, "pull/m/2", 2)
	b.Put(t, "pull/m/labels.txt", "only\n")
	b.Put(t, "pull/m/warmup/x", float32Bytes[1])
	b.Put(t, "pull/m/config.pbtxt", strings.TrimSuffix(scaleConfig, "} ")+` label_filename: "labels.txt"}
		model_warmup {name: "w" batch_size: 1 inputs {key: "x" value {data_type: TYPE_FP32 dims: 1 input_data_file: "x"}}}`)
	b.Put(t, "broken/m/config.pbtxt", "\nmax_batch_sise: 1")
	expectParts(t, tutti(t, "", "check", b.Ref("broken")).stderr, b.Ref("broken/m/config.pbtxt:2"))
	expectParts(t, tutti(t, "", "check", b.Ref("nothing")).stderr, b.Ref("nothing")+": the bucket has no such key")
	expectParts(t, tutti(t, "", "serve", "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0", "s3://nowhere").stderr, "there is no bucket")

	overlay := filepath.Join(t.TempDir(), "tutti.yaml")
	succeed(t, "", "overlay", b.Ref("pull"), "-o", overlay)
	expectParts(t, succeed(t, "", "check", overlay), "ok m")
	expectParts(t, tutti(t, "", "doctor", overlay).stdout, b.Ref("pull/m/2/model.onnx")+" is in its bucket")
	if got := copies("model.onnx") + copies("factor"); got != 0 {
		t.Errorf("checks have downloaded %d files of weights", got)
	}
	expectParts(t, succeed(t, "", "pull", overlay), "model.onnx\n", "factor\n")
	if got := copies("model.onnx"); got != 1 {
		t.Errorf("%d versions were pulled, and one is served", got)
	}

	b.putONNX(t, "pull/m/2", 3)
	t.Setenv("TUTTI_S3_OFFLINE", "1")
	serve(t, overlay).expectScaled(t, "m", "2")
	t.Setenv("TUTTI_S3_OFFLINE", "0")
	expectParts(t, succeed(t, `{"x": [1]}`, "run", b.Ref("pull")), `"y":3`)
}

func (b bucketOfModels) testStepFiles(t *testing.T, tokenizer string) {
	copies := useEmptyS3Cache(t)
	for _, name := range []string{"config.json", "model.safetensors"} {
		b.Put(t, "bert/"+name, string(testenv.Read(t, "../backends/transformer/testdata/bert-embedding/"+name)))
	}
	b.Put(t, "bert/tokenizer.json", tokenizer)
	b.Put(t, "bert/pytorch_model.bin", "not needed")
	written := succeed(t, "", "config", "--model", b.Ref("bert"), "--pooling", "mean", "-y")
	expectParts(t, written, b.Ref("bert"))
	if copies("model.safetensors") != 0 {
		t.Error("config has downloaded the weights")
	}
	expectParts(t, succeed(t, "", "pull", testenv.File(t, "c.yaml", written)), "model.safetensors\n", "tokenizer.json\n")
	if copies("pytorch_model.bin") != 0 {
		t.Error("pull has downloaded a file that no step reads")
	}

	b.putONNX(t, "steps", 2)
	b.Put(t, "words/vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nhello\n")
	b.Put(t, "words/tokenizer_config.json", `{"do_lower_case": false}`)
	s := serve(t, testenv.File(t, "c.yaml", fmt.Sprintf(`{version: 1, ensembles: {e: {
		inputs: {x: fp32, text: string}, outputs: {y: m.y, ids: tokens.input_ids},
		steps: [{name: m, kind: onnx, model: %q, cache: true}, {name: tokens, kind: tokenize, tokenizer: %q}]}}}`,
		b.Ref("steps/model.onnx"), b.Ref("words"))))
	const request = `{"x": 1, "text": "HELLO"}`
	expectParts(t, s.post(t, "/predict", request).body, `"y":2`, `"ids":[2,1,3]`)
	b.Put(t, "steps/factor", float32Bytes[3])
	b.Delete(t, "words/tokenizer_config.json")
	s.mustPost(t, "/admin/reload")
	expectParts(t, s.post(t, "/predict", request).body, `"y":3`, `"ids":[2,5,3]`)
}
