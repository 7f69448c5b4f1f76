package engine_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// series returns a list of so many numbers, with commas between them.
func series[T any](count int, number func(i int) T) string {
	numbers := make([]string, count)
	for i := range numbers {
		numbers[i] = fmt.Sprint(number(i))
	}
	return strings.Join(numbers, ",")
}

func waves(count int, rate float64) string {
	return series(count, func(i int) string { return fmt.Sprintf("%.3f", math.Sin(rate*float64(1+i*i))) })
}

var blockWeights = fmt.Sprintf(`float[32,4] table = {%s}, float[4,4] wq = {%s}, float[4,4] wk = {%s}, float[4,4] wv = {%s},
	float[4,4] wo = {%s}`, waves(128, 1), waves(16, 2), waves(16, 3), waves(16, 4), waves(16, 5))

// attend spells attention from some states to "mixed". The nodes of bias lead from "scores" to "biased".
func attend(states, byHead, bias, joined string) string {
	return fmt.Sprintf(` q = MatMul(%s, wq)  k = MatMul(%[1]s, wk)  v = MatMul(%[1]s, wv)
		q4 = Reshape(q, %[2]s)  k4 = Reshape(k, %[2]s)  v4 = Reshape(v, %[2]s)
		qt = Transpose<perm=[0,2,1,3]>(q4)  kt = Transpose<perm=[0,2,3,1]>(k4)  vt = Transpose<perm=[0,2,1,3]>(v4)
		scores = MatMul(qt, kt)  %[3]s  weights = Softmax(biased)
		m = MatMul(weights, vt)  mt = Transpose<perm=[0,2,1,3]>(m)  mixed = Reshape(mt, %[4]s) `, states, byHead, bias, joined)
}

const noBias = "biased = Identity(scores)"

func expectInt16AsFP32(t *testing.T, model, inputs, precision string, requests ...string) {
	t.Helper()
	file := testenv.ONNX(t, model)
	exact, _ := openFile(t, file, inputs, "y", "precision: fp32")
	plan, arithmetic := openFile(t, file, inputs, "y", "precision: "+precision)
	for _, request := range requests {
		if got, want := mustAsk(t, plan, request), mustAsk(t, exact, request); arithmetic != "int16" || !dagtest.Similar(got, want, 2e-3) {
			t.Errorf("%.50s runs in %s\n got %.200s\nwant %.200s", request, arithmetic, got, want)
		}
	}
}

// The probes fit in one window, so the check at load cannot tell these from full attention.
func TestAttentionWithinWindowsStaysWithinThem(t *testing.T) {
	const graph = `g (int64[batch,T] input_ids) => (float[batch,T,4] y)
		<%s, int64[4] heads = {-1,32,2,2}, int64[4] kept = {0,0,2,2}, int64[3] windows = {-1,32,4}, int64[2] rest = {-1,4},
		int64[1] window = {32}, int64[4] before = {0,0,0,0}, int64[1] zero = {0}, int64[1] one = {1}> {
		embedded = Gather(table, input_ids)  texts = Shape<end=1>(input_ids)  tokens = Shape<start=1>(input_ids)
		less = Neg(tokens)  lacking = Mod(less, window)  pads = Concat<axis=0>(before, lacking, zero)  x = Pad(embedded, pads)
		whole = Shape(x)  byText = Concat<axis=0>(texts, rest)  cut = Reshape(x, windows)
		%s  back = Reshape(mixed, whole)  o = MatMul(%s, wo)  h = Add(o, x)  y = Slice(h, zero, tokens, one) }`
	var requests []string
	for _, length := range []int{20, 33, 96} {
		requests = append(requests, fmt.Sprintf(`{"input_ids": [%s]}`, series(length, func(i int) int { return i * i % 31 })))
	}
	for name, model := range map[string]string{
		"cut with the heads":     fmt.Sprintf(graph, blockWeights, attend("x", "heads", noBias, "windows"), "back"),
		"joined with the heads":  fmt.Sprintf(graph, blockWeights, attend("x", "heads", noBias, "byText"), "mixed"),
		"cut before projections": fmt.Sprintf(graph, blockWeights, attend("cut", "kept", noBias, "byText"), "mixed"),
	} {
		t.Run(name, func(t *testing.T) { expectInt16AsFP32(t, model, `input_ids: "int64[-1]"`, "auto", requests...) })
	}
}

func TestAFilledMaskTakesThePlaceOfEarlierOnes(t *testing.T) {
	const graph = `g (int64[batch,T] input_ids, int64[batch,T] attention_mask) => (float[batch,T,4] y)
		<%s, int64[4] heads = {0,0,2,2}, int64[3] joined = {0,0,4}, int64[2] byKey = {1,2}, int64[2] byQuery = {1,3},
		float lowest = {-3.4028234e38}> {
		x = Gather(table, input_ids)  seen = Cast<to=9>(attention_mask)  hidden = Not(seen)
		hiddenKeys = Unsqueeze(hidden, byKey)  hiddenQueries = Unsqueeze(hidden, byQuery)
		%s  o = MatMul(mixed, wo)  y = Add(o, x) }`
	block := attend("x", "heads", "once = Where(hiddenKeys, lowest, scores)  biased = Where(hiddenQueries, lowest, once)", "joined")
	expectInt16AsFP32(t, fmt.Sprintf(graph, blockWeights, block), textInputs, "auto",
		`{"input_ids": [1,2,3], "attention_mask": [0,1,1]}`, `{"input_ids": [1,2], "attention_mask": [0,0]}`)
}

// A mask of 2 raises its key as far as a causal mask lowers it, and in fp32 the score between them is lost.
func TestMasksThatCancelAnswerAsInFP32(t *testing.T) {
	const graph = `g (int64[batch,T] input_ids, int64[batch,T] attention_mask) => (float[batch,T,4] y)
		<%s, int64[4] heads = {0,0,2,2}, int64[3] joined = {0,0,4}, int64[2] byKey = {1,2}, int64[2] byQuery = {1,3},
		float lowest = {-3.4028234e38}, float zero = {0}, float one = {1}> {
		x = Gather(table, input_ids)  keyIDs = Unsqueeze(input_ids, byKey)  queryIDs = Unsqueeze(input_ids, byQuery)
		later = Greater(keyIDs, queryIDs)  causal = Where(later, lowest, zero)
		seen = Cast<to=1>(attention_mask)  gaps = Sub(one, seen)  lowered = Mul(gaps, lowest)  mask = Unsqueeze(lowered, byKey)
		%s  o = MatMul(mixed, wo)  y = Add(o, x) }`
	for _, first := range []string{"Where(later, lowest, scores)", "Add(scores, causal)"} {
		block := attend("x", "heads", "once = "+first+"  biased = Add(once, mask)", "joined")
		expectInt16AsFP32(t, fmt.Sprintf(graph, blockWeights, block), textInputs, "auto",
			`{"input_ids": [1,2,3], "attention_mask": [1,1,2]}`)
	}
}

func TestAnUncheckedModelKeepsItsOwnAttention(t *testing.T) {
	const graph = `g (float[batch,2,4] x) => (float[batch,2,4] y)
		<%s, int64[4] heads = {0,0,2,2}, int64[3] joined = {0,0,4}, float[2,1,1] byHead = {0.5,1}> { %s  y = MatMul(mixed, wo) }`
	model := fmt.Sprintf(graph, blockWeights, attend("x", "heads", "biased = Add(scores, byHead)", "joined"))
	expectInt16AsFP32(t, model, `x: "fp32[2,4]"`, "int16", fmt.Sprintf(`{"x": [[%s], [%s]]}`, waves(4, 6), waves(4, 7)))
}

func TestAMaskThatIsLongerThanItsTextIsRefused(t *testing.T) {
	plan, _ := openFile(t, exported("bert-eager-14.onnx"), textInputs, "last_hidden_state", "")
	_, err := dagtest.Ask(t, plan, `{"input_ids": [5,6], "attention_mask": [1,1,1,1]}`)
	dagtest.ExpectError(t, err, "bias has the shape")
}
