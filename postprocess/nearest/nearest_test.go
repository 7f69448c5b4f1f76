package nearest_test

import (
	"fmt"
	"testing"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/postprocess/nearest"
)

var model = onnx.Kind(onnx.NewRuntime(1, nil))

// config has an embedder that reads a text as a number x, and gives the vector [x, 1].
func config(t *testing.T, embedding, keys string) string {
	t.Helper()
	embedder := testenv.ONNX(t, `g (string[N,1] text) => (float[N,2] v) <int64[4] pads = {0,0,0,1}, float one = {1}>
		{ x = Cast<to=1>(text)  v = Pad(x, pads, one) }`)
	return fmt.Sprintf(`{version: 1, default: e, ensembles: {
		e: {inputs: {embedding: %s}, steps: [{name: n, kind: nearest, %s}], outputs: {l: n.label, s: n.score}},
		embed: {inputs: {text: string}, steps: [{name: m, kind: onnx, model: %q}], outputs: {v: m.v}},
		echo: {inputs: {text: string}, outputs: {text: text}}}}`, embedding, keys, embedder)
}

func TestNearest(t *testing.T) {
	dagtest.Run(t, dagtest.Case{Config: config(t, "fp32[-1]", "embedder: embed, labels: {up: 0, side: [1000000, -1000000]}"),
		Rows: []dagtest.Example{
			{In: `{"embedding": [3, 4]}`, Out: `{"l": "up", "s": 0.8}`},
			{In: `{"embedding": [-40, 30]}`, Out: `{"l": "side", "s": 0.8}`},
			{In: `{"embedding": [0, 0]}`, Err: "no direction"},
			{In: `{"embedding": [1, 2, 3]}`, Err: "expected float[2], but got fp32[3]"},
		}}, nearest.Kind, model)
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ embedding, keys, want string }{
		{"fp32[3]", "embedder: embed, labels: {a: 1}", "needs float[2], but embedding is fp32[3]"},
		{"fp32[2]", "embedder: echo, labels: {a: 1}", "must be a vector of floats"},
		{"fp32[2]", "embedder: e, labels: {a: 1}", "cycle: e -> e"},
		{"fp32[2]", "embedder: embed, labels: {a: []}", `"a" has no examples`},
		{"fp32[2]", "embedder: embed, labels: {a: 1, b: words}", `embedding an example of "b"`},
	} {
		_, err := dagtest.Load(t, config(t, c.embedding, c.keys), nearest.Kind, model)
		dagtest.ExpectError(t, err, c.want)
	}
}
