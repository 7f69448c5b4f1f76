package passes

import (
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// The answers of guarded models are tested in backends/onnx.

const miniLM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"

func guard(data []byte) ([]byte, error) { return apply(GuardDivisions, data) }

func division(t testing.TB, body string) []byte {
	const head = "g (int64[N] i, float[N] x, int64 given = {2}) => (float[N] y) <int64 two = {2}, int64[2] some = {3, -1}>"
	return testenv.Read(t, testenv.ONNX(t, head+" { "+body+"  y = Cast<to=1>(q) }"))
}

func TestOnlyADivisionThatMayTrapIsGuarded(t *testing.T) {
	for body, want := range map[string]bool{
		"q = Div(i, i)":                                  true,
		"q = Mod(i, some)":                               true,
		"q = Div(i, given)":                              true,
		"n = Cast<to=6>(x)  q = Div(n, n)":               true,
		"n = ArgMax(x)  m = Neg(n)  q = Div(m, m)":       true,
		"c = Constant<value_int=-1>()  q = Div(i, c)":    true,
		"c = Constant<value_int=8>()  q = Div(i, c)":     false,
		"q = Div(i, two)":                                false,
		"s = Shape(x)  n = Gather(s, i)  q = Div(i, n)":  false,
		"n = Cast<to=1>(i)  r = Sqrt(n)  q = Div(n, r) ": false,
	} {
		if guarded, err := guard(division(t, body)); err != nil || (guarded != nil) != want {
			t.Errorf("%s: guarded: %t, %v", body, guarded != nil, err)
		}
	}
	if guarded, err := guard(testenv.Read(t, testenv.Hub(t, miniLM))); guarded != nil || err != nil {
		t.Errorf("MiniLM is guarded: %t, %v", guarded != nil, err)
	}
}

func FuzzGuardDivisions(f *testing.F) {
	f.Add(division(f, "n = Mod<fmod=1>(i, some)  q = Div(n, i)"))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, unsound := readSignature(data)
		if guarded, err := guard(data); guarded != nil && err == nil && unsound == nil {
			if _, err := readSignature(guarded); err != nil {
				t.Errorf("the guarded model is unsound: %v", err)
			}
		}
	})
}
