package e2e_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// Each key starts the digest under which the released version stored that step's answer. A step whose answer has been
// corrected since must not find it.
func TestOnlyACorrectedStepLeavesItsReleasedCacheEntries(t *testing.T) {
	for name, c := range map[string]struct {
		step, output, key string
		kept              bool
	}{
		"an index of a list":  {`kind: expr, expr: "x[0]"`, "output", "e450af6a85b89e5d", true},
		"a condition on one":  {`kind: expr, expr: "x[0]", when: "x[0] > 0"`, "output", "0a76a3104e17ebac", true},
		"a slice of a text":   {`kind: expr, expr: "text[:2]"`, "output", "4d851b568d961479", false},
		"a condition on that": {`kind: expr, expr: "x[0]", when: "text[:2] != ''"`, "output", "ffd0a4bda2f3af72", false},
		"ZipMap":              {fmt.Sprintf("kind: onnx, model: %q", testenv.ONNX(t, zipMapGraph)), "y", "7bc1fad7b561e397", false},
	} {
		t.Run(name, func(t *testing.T) {
			ensemble := fmt.Sprintf(`inputs: {text: string, x: "fp32[1]"}, steps: [{name: s, %s}], outputs: {y: s.%s}`, c.step, c.output)
			if digest := digestOf(t, ensemble, `{"text": "été", "x": [1]}`); strings.HasPrefix(digest, c.key) != c.kept {
				t.Errorf("the digest is %q, and the released one starts with %s", digest, c.key)
			}
		})
	}
}

// The released version computed these in fp32, which was its default, and the last in ONNX Runtime's int8.
func TestOnlyAnotherArithmeticLeavesTheReleasedCacheEntries(t *testing.T) {
	backends := filepath.Join(testenv.Root(), "backends")
	built := fmt.Sprintf("kind: transformer, model: %q", backends+"/transformer/testdata/bert-embedding")
	exported := fmt.Sprintf("kind: onnx, model: %q", backends+"/internal/passes/testdata/exports/bert-eager-14.onnx")
	other := fmt.Sprintf("kind: onnx, model: %q", testenv.ONNX(t, `g (int64[batch,3] input_ids) => (float[batch,1] last_hidden_state)
		<float[3,1] w = {2,3,4}> { x = Cast<to=1>(input_ids)  last_hidden_state = MatMul(x, w) }`))
	for name, c := range map[string]struct {
		step, key string
		kept      bool
	}{
		"a transformer":       {built, "f38cc876cd9f949d", !hasKernels},
		"that in fp32":        {built + ", precision: fp32", "f38cc876cd9f949d", true},
		"an exported one":     {exported, "0dd68de636b760aa", !hasKernels},
		"that export in fp32": {exported + ", precision: fp32", "0dd68de636b760aa", true},
		"another ONNX model":  {other, "71cf35ee8dac2fef", true},
		"that in int16":       {other + ", precision: int16", "71cf35ee8dac2fef", !hasKernels},
		"int8":                {built + ", precision: int8", "064b3253fc58f434", !hasKernels},
	} {
		t.Run(name, func(t *testing.T) {
			ensemble := fmt.Sprintf(`inputs: {input_ids: "int64[3]", attention_mask: "int64[3]"},
  steps: [{name: s, device: cpu, %s}], outputs: {y: s.last_hidden_state}`, c.step)
			digest := digestOf(t, ensemble, `{"input_ids": [3,4,5], "attention_mask": [1,1,1]}`)
			if strings.HasPrefix(digest, c.key) != c.kept {
				t.Errorf("the digest is %q, and the released one starts with %s", digest, c.key)
			}
		})
	}
}

// Without the kernels, int8 may mean ONNX Runtime's own, which is not what a step computes once the kernels have refused it.
func TestInt8ThatFallsBackToFP32HasEntriesOfItsOwn(t *testing.T) {
	file := testenv.ONNX(t, `g (float[N,1] x) => (float[N,1] y) { y = Neg(x) }`)
	ensemble := fmt.Sprintf(`inputs: {x: "fp32[1]"}, steps: [{name: s, kind: onnx, precision: int8, model: %q}], outputs: {y: s.y}`, file)
	fallenBack := digestOf(t, ensemble, `{"x": [1]}`)
	t.Setenv("GODEBUG", "cpu.avx512f=off,cpu.avx2=off")
	if differs := digestOf(t, ensemble, `{"x": [1]}`) != fallenBack; differs != hasKernels {
		t.Errorf("the digests with the kernels and without differ: %t", differs)
	}
}

// digestOf returns the digest under which an ensemble with these keys stores its answer to a request.
func digestOf(t *testing.T, ensemble, request string) string {
	t.Helper()
	redis := testenv.Redis(t)
	config := fmt.Sprintf("{version: 1, cache: {redis: %q, timeout: 30s}, ensembles: {e: {cache: true, %s}}}", redis.URL, ensemble)
	s := serve(t, testenv.File(t, "tutti.yaml", config))
	expectCache(t, s, "/predict", request, "fwd=miss")
	eventually(t, "Redis has the row", func() bool { return redis.Client.DBSize(t.Context()).Val() == 1 })
	return strings.TrimPrefix(redis.Client.RandomKey(t.Context()).Val(), "tutti:cache:e::")
}
