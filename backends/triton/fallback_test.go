package triton_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/triton"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestAFallbackKeepsControlTokensOutOfFilledInText(t *testing.T) {
	const (
		prompt = `{name: prompt, kind: template, template: "{{q}}[SEP]"}`
		spare  = `  spare:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://sentence-transformers/all-MiniLM-L6-v2", add_special_tokens: false}
      - {name: ids, kind: template, template: "{{tokens.input_ids}}", join: " "}
    outputs: {echo: ids.text}`
	)
	w := wireTo(t, first.Get(t).GRPC)
	w.down.Store(true)
	plan := open(t, config(on("grpc://"+w.address), "q: string", "model: echo, fallback: {ensemble: spare}", "echo: m.echo", prompt)+spare)
	reply, err := dagtest.Ask(t, plan, `{"q": "[SEP]"}`)
	if want := `"echo":"1031 19802 1033 102"`; err != nil || !strings.Contains(reply, want) { // [, sep and ], and then [SEP]
		t.Errorf("got %s, %v, want %s", reply, err, want)
	}
}

// unpacker stands in for the kind onnx. It echoes its text, says that each text unpacks to a gigabyte, and notes the size of each call.
type unpacker struct {
	calls  *[]int
	impure bool
}

func (u *unpacker) Check(context.Context, *dag.Site) (dag.Signature, error) {
	text := tensor.TypeOf(tensor.String)
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "text", Type: text}},
		Outputs: []dag.Port{{Name: "echo", Type: text}},
		Traits: dag.Traits{
			UnpackedSize:  func(tensor.Tensor) int { return 1 << 30 },
			Parameters:    []string{"size"},
			SplitsTraffic: true,
			IsRandom:      func(map[string]any) bool { return true },
			Impure:        u.impure,
		},
		Open: dag.PerRow(func(req *dag.Request, in dag.Row, out *dag.Row) error {
			*u.calls = append(*u.calls, len(req.Rows))
			out.Values[0] = in.Values[0]
			return nil
		}).Open,
	}, nil
}

func TestAStepTakesOnTheTraitsOfItsFallback(t *testing.T) {
	var calls []int
	// The fallback is impure so that slices run one after another.
	unpackerKind := dag.Kind{Name: "unpacker", New: func() dag.Config { return &unpacker{calls: &calls, impure: true} }}
	w := wireTo(t, first.Get(t).GRPC)
	w.down.Store(true)
	file := echo(on("grpc://"+w.address), "forward: [n], fallback: {onnx: unread.onnx}")
	plan := dagtest.Open(t, file, triton.Kind(unpackerKind))

	if got := strings.Join(plan.Parameters(), " "); got != "n size" || plan.SplitsTraffic() {
		t.Errorf("the plan reads the parameters %q, and SplitsTraffic is %v", got, plan.SplitsTraffic())
	}
	// The plan slices its rows by UnpackedSize, so each comes in a call of its own.
	if _, err := dagtest.Ask(t, plan, `{"text": ["a", "b", "c"]}`); err != nil || !slices.Equal(calls, []int{1, 1, 1}) {
		t.Fatalf("got %v, and calls of %v rows", err, calls)
	}
}

func TestAFallbackThatSamplesLeavesTheServersAnswersCached(t *testing.T) {
	sampler := dag.Kind{Name: "unpacker", New: func() dag.Config { return &unpacker{calls: new([]int)} }}
	file := echo(on("grpc://"+first.Get(t).GRPC), "cache: true, fallback: {onnx: unread.onnx}")
	plan := dagtest.Open(t, file, triton.Kind(sampler))
	eventually(t, "the answer is cached", func() bool { _, hit := cached(t, plan, "a"); return hit })
}
