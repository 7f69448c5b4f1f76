package triton_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/tensor"
)

func tokens(t *testing.T) string {
	t.Helper()
	return fmt.Sprintf("{name: tokens, kind: tokenize, tokenizer: %q}", testenv.Hub(t, "hf://Xenova/all-MiniLM-L6-v2/tokenizer.json"))
}

func TestContract(t *testing.T) {
	for protocol, address := range first.Get(t).URLs() {
		pool := on(address)
		for name, c := range map[string]dagtest.Case{
			"text": {Config: echo(pool, ""), Rows: []dagtest.Example{
				{In: `{"text": "café"}`, Out: `{"echo": "café"}`}, {In: `{"text": ""}`, Out: `{"echo": ""}`},
			}},
			"bytes": {Config: config(pool, "text: bytes", "model: echo, bytes: echo", "echo: m.echo"), Rows: []dagtest.Example{
				{In: `{"text": {"b64": "/wA="}}`, Out: `{"echo": {"b64": "/wA="}}`},
				{In: `{"text": {"b64": ""}}`, Out: `{"echo": {"b64": ""}}`},
			}},
			"padded by the server": {Config: config(pool, "text: string", "model: letters", "codes: m.codes"), Rows: []dagtest.Example{
				{In: `{"text": "a"}`, Out: `{"codes": [97]}`}, {In: `{"text": "abc"}`, Out: `{"codes": [97, 98, 99]}`},
			}},
			"ragged": {Config: config(pool, `x: "fp64[-1]"`, "model: double", "y: m.y, sum: m.sum"), Rows: []dagtest.Example{
				{In: `{"x": [1, 2]}`, Out: `{"y": [2, 4], "sum": 3}`}, {In: `{"x": [5]}`, Out: `{"y": [10], "sum": 5}`},
				{In: `{"x": [1e300]}`, Err: "out of the range of fp32"},
			}},
			"no batch axis": {Config: config(pool, `INT8: "int64[-1,-1]", BOOL: "bool[-1,-1]"`, "model: types",
				"i: m.INT8_OUT, b: m.BOOL_OUT"), Rows: []dagtest.Example{
				{In: `{"INT8": [[1], [2]], "BOOL": [[true]]}`, Out: `{"i": [[1], [2]], "b": [[true]]}`},
				{In: `{"INT8": [[300]], "BOOL": [[true]]}`, Err: "out of the range of int8"},
			}},
			"fixed length": {Config: config(pool, "text: string", "model: fixed, trim: {ids: 0}, inputs: {input_ids: tokens.input_ids}",
				"seen: m.seen, ids: m.ids", tokens(t)), Rows: []dagtest.Example{
				{In: `{"text": "hi"}`, Out: `{"seen": [101, 7632, 102, 0, 0, 0, 0, 0], "ids": [101, 7632, 102]}`},
				{In: `{"text": "a b c d e f"}`}, {In: `{"text": "a b c d e f g"}`, Err: "max_length: 8"},
			}},
			"guessed axes": {Config: config(pool, "text: string", "model: scores", "masked: m.masked, counts: m.counts", tokens(t)),
				Rows: []dagtest.Example{
					{In: `{"text": "hi hi"}`, Out: `{"masked": [101, 7632, 7632, 102], "counts": [4, 4, 4]}`},
					{In: `{"text": ""}`, Out: `{"masked": [101, 102], "counts": [2, 2, 2]}`},
					{In: `{"text": "hi"}`, Out: `{"masked": [101, 7632, 102], "counts": [3, 3, 3]}`},
				}},
		} {
			t.Run(protocol+"/"+name, func(t *testing.T) { dagtest.Run(t, c, kind, kinds[1:]...) })
		}
	}
}

func TestRowsAreMergedAndSliced(t *testing.T) {
	server := first.Get(t)
	pool := on("grpc://" + server.GRPC)
	c := direct(t, server)
	var texts []string
	for i := range 128 {
		texts = append(texts, fmt.Sprintf(`"%d"`, i))
	}
	list := "[" + strings.Join(texts, ",") + "]"
	for keys, want := range map[string]uint64{"": 2, "max_batch_size: 16": 8, "batch: false": 128} {
		before := settledCalls(t, c, "echo")
		dagtest.Expect(t, open(t, echo(pool, keys)), `{"text": `+list+`}`, `{"echo": `+list+`}`)
		eventually(t, "the calls are counted: "+keys, func() bool { _, after := counts(t, c, "echo"); return after-before == want })
	}
	before := settledCalls(t, c, "masked")
	dagtest.Expect(t, open(t, config(pool, "text: string", "model: masked, trim: {masked: 0}", "masked: m.masked", tokens(t))),
		`{"text": ["hi", "hi hi"]}`, `{"masked": [[101, 7632, 102], [101, 7632, 7632, 102]]}`)
	eventually(t, "the padded rows count as one call", func() bool { _, after := counts(t, c, "masked"); return after-before == 1 })
}

func TestZeroTokenTypesAndBadText(t *testing.T) {
	pool := on("grpc://" + first.Get(t).GRPC)
	dagtest.Expect(t, open(t, config(pool, `input_ids: "int64[8]"`, "model: fixed", "ids: m.ids")),
		`{"input_ids": [1, 2, 3, 4, 5, 6, 7, 8]}`, `{"ids": [1, 2, 3, 4, 5, 6, 7, 8]}`)
	_, err := dagtest.Ask(t, open(t, config(pool, "text: bytes", "model: echo", "echo: m.echo")), `{"text": {"b64": "/w=="}}`)
	expectCode(t, err, dag.Internal, "UTF-8", "key bytes")
}

func TestFaults(t *testing.T) {
	pool := on("grpc://" + first.Get(t).GRPC)
	for file, want := range map[string]string{
		config(pool, "text: string", "model: ecoh", "e: m.echo"):                                  `did you mean "echo"`,
		words(on("http://"+first.Get(t).HTTP), ""):                                                "has no grpc:// server",
		echo(pool, "hedge: 1s, pure: false"):                                                      "is not pure",
		words(pool, "hedge: 1s"):                                                                  "comes from one server",
		words(pool, "cache: true"):                                                                "not cached",
		words(pool, "parameters: {stream: 3}"):                                                    `parameter "stream": expected bool`,
		echo(pool, "parameters: {seed: 9007199254740993}"):                                        "would be rounded",
		echo(pool, "parameters: {sequence_id: 3}"):                                                "belongs to a request",
		config(pool, "x: int32", "model: total, hedge: 1s", "t: m.total"):                         "no call may run twice",
		config(pool, `x: "fp32[1,3]"`, "model: double", "y: m.y"):                                 "without the batch axis",
		config(pool, "x: string", "model: double", "y: m.y"):                                      "needs float",
		config(pool, `x: "fp32[3]"`, "model: double, trim: {y: 0}", "y: m.y"):                     "has no padding",
		echo(pool, "bytes: eco"):                                                                  `did you mean "echo"`,
		echo(pool, "version: latest"):                                                             "expected a version",
		echo(pool, "fallback: {}"):                                                                "expected one of",
		echo(pool, "fallback: {pool: q}"):                                                         `unknown pool "q"`,
		echo(pool, "fallback: {model: double}"):                                                   "stand in for each other",
		echo(pool, "split: [{weight: 0}]"):                                                        "every weight is 0",
		echo(`servers: "triton:8001"`, ""):                                                        "test.yaml:4: triton: p: the address",
		echo("servers: []", ""):                                                                   "at least one",
		echo(`servers: "grpcs://127.0.0.1:1", tls: {ca: testdata/models/fixed/config.pbtxt}`, ""): "PEM",
	} {
		_, err := dagtest.Load(t, file, kinds...)
		dagtest.ExpectError(t, err, want)
	}
}

func TestVersions(t *testing.T) {
	pool := on("http://" + first.Get(t).HTTP)
	seconds := func(keys string, requests int) (count int) {
		plan := open(t, config(pool, "text: string", "model: version, "+keys, "v: m.version"))
		for range requests {
			reply, err := dagtest.Ask(t, plan, `{"text": ""}`)
			if err != nil {
				t.Fatal(err)
			}
			second := strings.Contains(strings.ReplaceAll(reply, " ", ""), `"v":2`)
			if second {
				count++
			}
			noted := strings.Contains(reply, `"note":"split","message":"version 2 of model \"version\" in pool \"p\" answered"`)
			if noted != (second && strings.HasPrefix(keys, "split")) {
				t.Fatalf("with %q, only a later share has a note: %s", keys, reply)
			}
		}
		return count
	}
	if newest, pinned := seconds("", 5), seconds("version: 1", 5); newest != 5 || pinned != 0 {
		t.Errorf("version 2 answered %d of 5 with no version, and %d for version 1", newest, pinned)
	}
	if got := seconds("split: [{version: 1, weight: 4}, {version: 2, weight: 1}]", 400); got < 32 || got > 128 { // six deviations
		t.Errorf("a fifth of 400 requests is not %d", got)
	}
	if got := seconds("split: [{version: 3, weight: 9}, {version: 2, weight: 1}]", 20); got != 20 {
		t.Errorf("version 2 answered %d of 20, beside one that no server has", got)
	}
}

func TestSequences(t *testing.T) {
	a := first.Get(t)
	b := second.Get(t)
	plan := open(t, config(on("grpc://"+a.GRPC, "http://"+b.HTTP), "x: int64", "model: total", "total: m.total"))
	var callers sync.WaitGroup
	for i := range 16 {
		id := []string{fmt.Sprint(i + 1), fmt.Sprintf(`"s%d"`, i)}[i%2]
		callers.Go(func() {
			dagtest.Expect(t, plan, `{"x": [1, 2], "_parameters": {"sequence_start": true, "sequence_id": `+id+`}}`, `{"total": [1, 3]}`)
			dagtest.Expect(t, plan, `{"x": 4, "_parameters": {"sequence_id": `+id+`}}`, `{"total": 7}`)
			dagtest.Expect(t, plan, `{"x": [1, 1], "_parameters": {"sequence_end": true, "sequence_id": `+id+`}}`, `{"total": [8, 9]}`)
		})
	}
	callers.Wait()
	_, err := dagtest.Ask(t, plan, `{"x": 1}`)
	expectCode(t, err, dag.Invalid, "sequence_id")
	_, err = dagtest.Ask(t, plan, `{"x": 1, "_parameters": {"sequence_id": 1}}`)
	expectCode(t, err, dag.Invalid, "START")
}

func countRegions(t *testing.T, c *client.Client) int {
	t.Helper()
	all, err := c.SystemMemory(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return len(all)
}

// sendImages has large tensors echoed, and checks how many regions of shared memory the server has after each.
func sendImages(t *testing.T, plan *dag.Plan, c *client.Client, want int) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	pixels := make([]float32, 3*640*640)
	for round := range 4 {
		pixels[random.IntN(len(pixels))] = random.Float32()
		image := tensor.New(slices.Clone(pixels), 3, 640, 640)
		rows, err := plan.Run(t.Context(), &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{image}}}})
		if err != nil || !rows[0].Values[0].Equal(image) {
			t.Fatalf("round %d: the image did not come back: %v", round, err)
		}
		if got := countRegions(t, c); got != want && round != 2 {
			t.Errorf("round %d: the server has %d regions, want %d", round, got, want)
		}
		if round == 1 { // as after a restart
			// Triton lets go of a region only after it has answered.
			eventually(t, "the regions are unregistered", func() bool {
				return c.UnregisterSystemMemory(t.Context(), "") == nil
			})
		}
	}
}

func TestLargeTensors(t *testing.T) {
	server := first.Get(t)
	c := direct(t, server)
	for protocol, address := range server.URLs() {
		for shared, want := range map[string]int{"false": 0, "true": 1} {
			t.Run(protocol+"/"+shared, func(t *testing.T) {
				plan := open(t, config(on(address)+", shared_memory: "+shared, `image: "fp32[3,640,640]"`, "model: image", "same: m.same"))
				sendImages(t, plan, c, want)
			})
			if left := countRegions(t, c); left != 0 {
				t.Errorf("%d regions are left", left)
			}
		}
	}
	plan := open(t,
		config(on("grpc://"+server.GRPC)+", max_reply_bytes: 1000000", `image: "fp32[3,640,640]"`, "model: image", "same: m.same"))
	image := tensor.Zeros(tensor.FP32, 3, 640, 640)
	_, err := plan.Run(t.Context(), &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{image}}}})
	expectCode(t, err, dag.TooLarge, "1000000")
}
