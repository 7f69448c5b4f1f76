package dag_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/tensor"
)

var textPort = dag.Port{Name: "text", Type: tensor.TypeOf(tensor.String)}

func textOf(t tensor.Tensor) string { return tensor.Values[string](t)[0] }

// speak streams its text back, cut at each bar, and ends with the number of chunks. Some chunks make it misbehave.
type speak struct {
	Responses bool `key:"responses" doc:"Each chunk is a response."`
}

func (s *speak) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{textPort},
		Outputs: []dag.Port{textPort, {Name: "count", Type: tensor.TypeOf(tensor.Int64)}},
		Traits:  dag.Traits{Streams: true, Decoupled: s.Responses},
		Open:    func(context.Context) (dag.Step, error) { return s, nil },
	}, nil
}

func (s *speak) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	rows := make([]dag.Row, len(req.Rows))
	kept := dag.NewCollector(req)
rows:
	for i, in := range req.Rows {
		parts := strings.Split(textOf(in.Values[0]), "|")
		for _, part := range parts {
			var err error
			switch part {
			case "fail":
				rows[i].Err = dag.Errorf(dag.Invalid, "lost for words")
				continue rows
			case "panic":
				panic(part)
			case "hang":
				<-ctx.Done()
				err = ctx.Err()
			case "lie":
				err = req.Emit(i, []tensor.Tensor{tensor.Scalar(part), {}})
			default:
				err = kept.Add(i, []tensor.Tensor{tensor.Scalar(part), {}})
			}
			if err != nil {
				return nil, err
			}
		}
		rows[i] = kept.Row(i)
		rows[i].Values[1] = tensor.Scalar(int64(len(parts)))
	}
	return rows, nil
}

// upper puts a text in capitals, with an ending. It refuses one that has a question mark.
type upper struct {
	Whole bool   `key:"whole" doc:"Cannot work chunk by chunk."`
	End   string `key:"end" doc:"What follows the text."`
}

func (u *upper) Check(context.Context, *dag.Site) (dag.Signature, error) {
	convert := func(value tensor.Tensor, end string) ([]tensor.Tensor, error) {
		if strings.Contains(textOf(value), "?") {
			return nil, dag.Errorf(dag.Invalid, "no questions")
		}
		return []tensor.Tensor{tensor.Scalar(strings.ToUpper(textOf(value)) + end)}, nil
	}
	signature := dag.Signature{
		Inputs: []dag.Port{textPort}, Outputs: []dag.Port{textPort},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) (err error) {
			out.Values, err = convert(in.Values[0], u.End)
			return err
		}).Open,
	}
	if !u.Whole {
		signature.Hooks.NewFollower = func() dag.Follower {
			return func(values []tensor.Tensor) ([]tensor.Tensor, error) { return convert(values[0], "") }
		}
	}
	return signature, nil
}

const (
	speaker   = "name: s, kind: speak"
	responder = speaker + ", responses: true"
	follower  = "name: u, kind: upper"
)

// streaming opens an ensemble that has a text and a flag, and can call the ensemble inner.
func streaming(t *testing.T, outputs string, steps ...string) *dag.Plan {
	t.Helper()
	return dagtest.Open(t, config("text: string, flag: {type: bool, default: true}", outputs, steps...)+`
  inner:
    inputs: {text: string}
    steps: [{name: s, kind: speak}, {name: u, kind: upper, end: "!"}]
    outputs: {text: u.text, raw: s.text}
default: e`,
		dag.Kind{Name: "speak", New: func() dag.Config { return &speak{} }},
		dag.Kind{Name: "upper", New: func() dag.Config { return &upper{} }},
		dag.EnsembleKind, pieces.SplitKind, pieces.GatherKind)
}

// events streams a request, and returns its chunks as /predict would send them, less their quotes.
func events(t *testing.T, plan *dag.Plan, request string, partial bool) (string, []dag.Row, error) {
	t.Helper()
	query, err := rowjson.Decode([]byte(request), plan, 100)
	if err != nil {
		t.Fatal(err)
	}
	var sent []byte
	query.Partial = partial
	query.ChunksOnly = plan.Decoupled()
	query.Emit = func(row int, values []tensor.Tensor) error {
		sent = query.AppendChunk(sent, row, values)
		return nil
	}
	rows, err := dag.Stream(t.Context(), plan, &query.Request)
	return strings.ReplaceAll(string(sent), `"`, ""), rows, err
}

func TestWhatStreamsAndWhatWaits(t *testing.T) {
	const ab, twoRows = `{"text": "a|b"}`, `{"text": ["a|b", "c|d"], "flag": [false, true]}`
	for name, c := range map[string]struct {
		steps                  []string
		outputs, request, want string
	}{
		"nothing streams":         {[]string{follower}, "t: u.text", ab, "{t:A|B}"},
		"the rest comes last":     {[]string{speaker}, "n: s.count, t: s.text, f: flag", ab, "{t:a}{t:b}{n:2}{f:true}"},
		"an empty answer":         {[]string{speaker}, "t: s.text", `{"text": ""}`, "{t:}"},
		"a follower":              {[]string{speaker, follower + ", end: ."}, "r: s.text, t: u.text", ab, "{r:a,t:A}{r:b,t:B}{t:.}"},
		"a follower of responses": {[]string{responder, follower + ", end: ."}, "t: u.text", ab, "{t:A}{t:B}{t:.}"},
		"a chain": {[]string{speaker, follower + ", end: x", "name: v, kind: upper, end: y"}, "t: v.text",
			ab, "{t:A}{t:B}{t:Xy}"},
		"a whole step":       {[]string{speaker, follower + ", whole: true"}, "r: s.text, t: u.text", ab, "{r:a}{r:b}{t:AB}"},
		"after a whole step": {[]string{speaker, follower + ", whole: true", "name: v, kind: upper"}, "t: v.text", ab, "{t:AB}"},
		"a second speaker":   {[]string{speaker, follower + `, end: "|c"`, "name: z, kind: speak"}, "t: z.text", ab, "{t:AB}{t:c}"},
		"chosen outputs": {[]string{speaker, follower}, "r: s.text, t: u.text",
			`{"text": "a?|b", "_outputs": ["r"]}`, "{r:a?}{r:b}"},

		"a nested ensemble": {[]string{"name: n, kind: ensemble, ensemble: inner"}, "t: n.text", ab, "{t:A}{t:B}{t:!}"},
		"a follower outside it": {[]string{"name: n, kind: ensemble, ensemble: inner", follower + ", inputs: {text: n.raw}"},
			"t: u.text", ab, "{t:A}{t:B}"},
		"a skipped nested row": {
			[]string{"name: n, kind: ensemble, ensemble: inner, when: flag"}, "t: n.text", twoRows, "{_row:1,t:C}{_row:1,t:D}{_row:1,t:!}",
		},

		"a skipped speaker": {
			[]string{speaker + ", when: flag", follower}, "t: [u.text, text]", twoRows, "{_row:1,t:C}{_row:1,t:D}{_row:0,t:a|b}",
		},
		"a skipped follower": {
			[]string{speaker, follower + ", when: flag"}, "t: [u.text, s.text]", twoRows, "{_row:1,t:C}{_row:1,t:D}{_row:0,t:ab}",
		},
		"a condition on the answer": {[]string{speaker, follower + ", when: s.count == 2"}, "t: u.text", ab, "{t:AB}"},
		"an earlier choice": {
			[]string{follower + ", when: flag", speaker + `, inputs: {text: text}, when: 'u.text == "" or true'`},
			"t: [u.text, s.text]", ab, "{t:A|B}",
		},
		"a later step may replace it": {
			[]string{speaker, follower + ", whole: true, when: s.count > 5"}, "t: [u.text, s.text]", ab, "{t:ab}",
		},
		"a speaker that may be passed over": {
			[]string{speaker + ", on_error: skip"}, "t: [s.text, text]", `{"text": ["a|b", "a|fail"]}`, "{_row:0,t:ab}{_row:1,t:a|fail}",
		},
		"a follower that may be passed over": {
			[]string{speaker, follower + ", on_error: skip"}, "t: [u.text, s.text]", `{"text": "a|b?"}`, "{t:ab?}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got, _, err := events(t, streaming(t, c.outputs, c.steps...), c.request, false); err != nil || got != c.want {
				t.Errorf("got %s and %v\nwant %s", got, err, c.want)
			}
		})
	}
}

func TestAFailureInMidStream(t *testing.T) {
	plan := streaming(t, "t: u.text", speaker, follower)
	for text, cause := range map[string]string{
		"fail": `row 1: step "s": lost for words`, "?": `row 1: step "u": no questions`, "panic": `step "s"`,
	} {
		got, _, err := events(t, plan, `{"text": ["a", "b|`+text+`|c"]}`, false)
		dagtest.ExpectError(t, err, cause)
		if got != "{_row:0,t:A}{_row:1,t:B}" {
			t.Errorf("%s: got %s", text, got)
		}
	}
	_, _, err := events(t, plan, `{"text": "a|lie|b"}`, false)
	dagtest.ExpectError(t, err, "not the start of the answer")

	got, rows, err := events(t, plan, `{"text": ["a|?|b", "c|fail", "d|e"]}`, true)
	if err != nil || got != "{_row:0,t:A}{_row:1,t:C}{_row:2,t:D}{_row:2,t:E}" {
		t.Fatalf("with Partial, got %s and %v", got, err)
	}
	dagtest.ExpectError(t, rows[0].Err, "no questions")
	dagtest.ExpectError(t, rows[1].Err, "lost for words")
	if rows[2].Err != nil || textOf(rows[2].Values[0]) != "DE" {
		t.Errorf("the sound row is %v", rows[2])
	}
}

func textRows(texts ...string) []dag.Row {
	rows := dag.NewRows(len(texts), 2)
	for i, text := range texts {
		rows[i].Values[0] = tensor.Scalar(text)
	}
	return rows
}

func TestAReaderThatFailsOrLeavesEndsTheStream(t *testing.T) {
	plan := streaming(t, "t: u.text", "name: n, kind: ensemble, ensemble: inner", follower)
	for _, cause := range []error{errors.New("broken pipe"), context.Canceled} {
		ctx, leave := context.WithCancel(t.Context())
		calls := 0
		_, err := dag.Stream(ctx, plan, &dag.Request{Rows: textRows("a|hang"), Emit: func(int, []tensor.Tensor) error {
			calls++
			if errors.Is(cause, context.Canceled) {
				leave()
				return nil
			}
			return cause
		}})
		leave()
		if !errors.Is(err, cause) || calls != 1 {
			t.Errorf("got %v after %d chunks, want %v", err, calls, cause)
		}
	}
}

// Two branches stream at once, and there are rows for several slices.
func TestChunksJoinToTheUnstreamedAnswer(t *testing.T) {
	plan := streaming(t, "a: [u.text, s.text], b: n.text, c: w.text, d: s.count, e: [n.raw, text]",
		speaker, follower+", when: flag, end: .",
		"name: n, kind: ensemble, ensemble: inner, inputs: {text: text}, when: not flag",
		"name: w, kind: upper, whole: true, inputs: {text: s.text}")
	random := rand.New(rand.NewPCG(1, 2))
	letters := []string{"a", "é", "|", "|", "\n", " "}
	req := &dag.Request{Rows: dag.NewRows(1200, 2)}
	for _, row := range req.Rows {
		var text strings.Builder
		for range random.IntN(12) {
			text.WriteString(letters[random.IntN(len(letters))])
		}
		row.Values[0] = tensor.Scalar(text.String())
		row.Values[1] = tensor.Scalar(random.IntN(2) == 0)
	}
	want, err := plan.Run(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	sent := map[[2]int][]tensor.Tensor{}
	req.Emit = func(row int, values []tensor.Tensor) error {
		for port, value := range values {
			sent[[2]int{row, port}] = append(sent[[2]int{row, port}], value)
		}
		return nil
	}
	if _, err := dag.Stream(t.Context(), plan, req); err != nil {
		t.Fatal(err)
	}
	for i, row := range want {
		for port, whole := range row.Values {
			if got, err := dag.Join(sent[[2]int{i, port}]...); err != nil || !got.Equal(whole) {
				t.Fatalf("row %d, output %d: the chunks join to %v (%v), want %v", i, port, got, err, whole)
			}
		}
	}
}

// script is a step that emits some chunks, and then returns a whole.
type script struct {
	chunks []tensor.Tensor
	whole  tensor.Tensor
}

func (s script) Run(_ context.Context, req *dag.Request) ([]dag.Row, error) {
	for _, chunk := range s.chunks {
		if err := req.Emit(0, []tensor.Tensor{chunk}); err != nil {
			return nil, err
		}
	}
	return []dag.Row{{Values: []tensor.Tensor{s.whole}}}, nil
}

func TestStreamSendsTheRestOnlyOfWhatBeganTheAnswer(t *testing.T) {
	ids := func(values ...int64) tensor.Tensor { return tensor.Vector(values) }
	words := func(values ...string) tensor.Tensor { return tensor.Vector(values) }
	type list = []tensor.Tensor
	for i, c := range []struct {
		script
		sound bool
	}{
		{script{list{ids(1), ids(), ids(2, 3)}, ids(1, 2, 3, 4, 5)}, true},
		{script{list{ids(1, 2)}, ids(1, 2)}, true},
		{script{list{words("a", "b"), words("c")}, words("a", "b", "c", "d")}, true},
		{script{list{words("a"), words("b")}, words("abc")}, true},
		{script{list{tensor.Scalar(1.5)}, tensor.Scalar(1.5)}, true},
		{script{list{tensor.Scalar(1.5)}, tensor.Scalar(2.5)}, false},
		{script{list{ids(1, 2)}, ids(1, 3, 4)}, false},
		{script{list{ids(1, 2)}, ids(1)}, false},
		{script{list{words("ab")}, words("a")}, false},
		{script{list{ids(1)}, tensor.Tensor{}}, false},
	} {
		var sent list
		_, err := dag.Stream(t.Context(), c.script, &dag.Request{Emit: func(_ int, values []tensor.Tensor) error {
			sent = append(sent, values[0])
			return nil
		}})
		if got, _ := dag.Join(sent...); (err == nil) != c.sound || c.sound && !got.Equal(c.whole) {
			t.Errorf("case %d: %s and %v", i, fmt.Sprint(sent), err)
		}
	}
}
