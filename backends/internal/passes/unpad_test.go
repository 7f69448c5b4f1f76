package passes

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// The answers of rewritten models are tested in backends/internal/engine.

var padded, fetched = []string{"ids"}, []string{"y"}

func parse(t testing.TB, head, tail string) []byte {
	t.Helper()
	model, err := os.ReadFile(testenv.ONNX(t, fmt.Sprintf(`g (int64[B,T] ids, float[2,2] given = {1,2,3,4}) => (float[] y)
		<float[2,2] w = {1,2,3,4}, float[2] b = {1,2}, int64 zero = {0}, bool yes = {1}> {
		%s  k = Transpose<perm=[0,2,1]>(x)  s = MatMul(x, k)  p = Softmax(s)  a = MatMul(p, x)
		m = MatMul(a, w)  o = Add(m, b)  h = Add(o, x)  %s }`, head, tail)))
	if err != nil {
		t.Fatal(err)
	}
	return model
}

// operatorsOf lists those of a rewritten model after its attention. A star marks one that works on a matrix of tokens.
func operatorsOf(t *testing.T, model []byte) string {
	t.Helper()
	g, err := newDataflow(mustRead(t, model))
	if err != nil {
		t.Fatal(err)
	}
	var list []string
	for _, n := range g.nodes[slices.Index(g.nodes, g.values["a"].producer)+1:] {
		if strings.HasPrefix(n.outputs[0].name, onnxir.Prefix) {
			n.operator += "*"
		}
		list = append(list, n.operator)
	}
	return strings.Join(list, " ")
}

func TestUnpad(t *testing.T) {
	const lookUp, block = "x = Gather(w, ids)", "Expand* Flatten* Gather* Gemm* Flatten* Gather* Add* "
	for name, c := range map[string]struct{ head, tail, want string }{
		"a linear layer":                {lookUp, "q = MatMul(h, w)  y = Add(b, q)", block + "Gemm* Gather"},
		"the first token":               {lookUp, "y = Gather<axis=1>(h, zero)", block + "Identity"},
		"weights that a caller may set": {lookUp, "y = MatMul(h, given)", block + "Gather MatMul"},
		"work across the tokens":        {lookUp, "y = Softmax<axis=1>(h)", block + "Gather Softmax"},
		"tokens on the first axis":      {"e = Gather(w, ids)  x = Transpose<perm=[1,0,2]>(e)", "y = Neg(h)", ""},
		"a sum with other vectors":      {lookUp, "e = Neg(x)  y = Add(o, e)", ""},
		"a subgraph": {
			lookUp, "y = If(yes) <then_branch = a () => (float[] i) { i = Neg(h) }, else_branch = b () => (float[] j) { j = Neg(o) }>", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := ""
			model, err := apply(Unpad(padded, fetched), parse(t, c.head, c.tail))
			if givesUp := name == "a subgraph"; givesUp != (err != nil) {
				t.Errorf("got the error %v", err)
			}
			if model != nil {
				got = operatorsOf(t, model)
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestUnpadFeed(t *testing.T) {
	var got [][]int64
	for _, input := range UnpadFeed([]int{1, 3, 2}) {
		got = append(got, input.Int64s())
	}
	if want := "[[0 3 4 5 6 7] [0 0 0 1 2 3 4 5 5] [0 3 6] [0 1 4] [3 3 1]]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func FuzzUnpad(f *testing.F) {
	f.Add(parse(f, "x = Gather(w, ids)", "n = LayerNormalization(h, b, b)  y = Gather<axis=1>(n, zero)"))
	f.Fuzz(func(t *testing.T, model []byte) {
		rewritten, _ := apply(Unpad(padded, fetched), model)
		if rewritten == nil || bytes.Contains(model, []byte(onnxir.Prefix)) {
			return
		}
		if _, err := newDataflow(mustRead(t, rewritten)); err != nil {
			t.Errorf("the rewritten model is unsound: %v", err)
		}
	})
}
