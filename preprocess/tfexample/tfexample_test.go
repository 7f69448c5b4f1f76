package tfexample_test

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv/steptest"
	"github.com/tutti-gateway/tutti/preprocess/tfexample"
	"github.com/tutti-gateway/tutti/tensor"
)

// TensorFlow 2.22 wrote these, with deterministic=True.
const (
	full = "Cm0KFQoDYWdlEg4aDAoK/f//////////AQoVCgFtEhAaDgoMAQID//////////9/" +
		"ChIKBHRhZ3MSCgoICgFhCgAKAf8KFgoJdXR0ZXJhbmNlEgkKBwoFY2Fmw6kKEQoBdxIMEgoKCAAAAD8AAKC/"
	empty         = "Cj8KDAoDYWdlEgUaAwoBAAoHCgFtEgIaAAoKCgR0YWdzEgIKAAoRCgl1dHRlcmFuY2USBAoCCgAKBwoBdxICEgA="
	sequence      = "Cg0KCwoCaWQSBRoDCgEHEkIKHAoFd29yZHMSEwoICgYKBGdvb2QKBwoFCgNkYXkKIgoCeHkSHAoMEgoKCAAAgD8AAABACgwSCgoIAABAQAAAgEA="
	emptySequence = "Cg0KCwoCaWQSBRoDCgEAEhMKCQoFd29yZHMSAAoGCgJ4eRIA"
)

// And these are what it was given.
const (
	fullRow = `{"utterance": "café", "age": -3, "w": [0.5,-1.25], ` +
		`"tags": [{"b64":"YQ=="},{"b64":""},{"b64":"/w=="}], "m": [[1,2],[3,9223372036854775807]]}`
	emptyRow         = `{"utterance": "", "age": 0, "w": [], "tags": [], "m": []}`
	sequenceRow      = `{"id": 7, "words": ["good","day"], "xy": [[1,2],[3,4]]}`
	emptySequenceRow = `{"id": 0, "words": [], "xy": []}`
)

func examples(b64 string) string { return fmt.Sprintf(`{"examples": {"b64": %q}}`, b64) }

func fromHex(t *testing.T, digits string) string {
	t.Helper()
	data, err := hex.DecodeString(digits)
	if err != nil {
		t.Fatal(err)
	}
	return examples(base64.StdEncoding.EncodeToString(data))
}

func encode(inputs, keys string) steptest.Step {
	return steptest.Of(tfexample.Kind, inputs, keys, "examples:bytes")
}

func decode(keys, outputs string) steptest.Step {
	return steptest.Of(tfexample.DecodeKind, "examples: bytes", keys, outputs)
}

func TestWritesWhatTensorFlowWrites(t *testing.T) {
	encode("utterance: string", "features: {utterance: bytes}").Run(t,
		`{"utterance": "rendez-vous avec un conseiller"}`,
		examples("CjEKLwoJdXR0ZXJhbmNlEiIKIAoecmVuZGV6LXZvdXMgYXZlYyB1biBjb25zZWlsbGVy"))
	encode(`utterance: string, age: int32, w: "fp64[-1]", tags: "bytes[-1]", m: "int64[-1,2]"`,
		"features: {w: float, utterance: bytes, age: int64, tags: bytes, m: int64}").Run(t,
		fullRow, examples(full), emptyRow, examples(empty),
		strings.Replace(fullRow, "0.5", "1e300", 1), `feature "w": element 0 is out of the range of fp32`)
	encode(`id: int64, words: "string[-1]", xy: "fp32[-1,2]"`,
		`features: {id: int64}, feature_lists: {xy: "float[2]", words: bytes}`).Run(t,
		sequenceRow, examples(sequence), emptySequenceRow, examples(emptySequence))
	encode(`a: "int64[-1]"`, "feature_lists: {a: int64}").Run(t,
		`{"a": [1,2]}`, fromHex(t, "12150a130a0161120e0a051a030a01010a051a030a0102"))
}

func TestOptionalFeatures(t *testing.T) {
	const input, one = "a: {type: uint64, optional: true}", "0a0c0a0a0a016112051a030a0101"
	encode(input, "features: {a: {type: int64, optional: true}}").Run(t,
		`{"a": null}`, fromHex(t, "0a00"), `{"a": 1}`, fromHex(t, one), `{"a": 9223372036854775808}`, "out of the range of int64")
	encode(input, "features: {a: {type: int64, default: 1}}").Run(t, `{"a": null}`, fromHex(t, one))
}

func TestReadsWhatTensorFlowWrites(t *testing.T) {
	decode(`features: {utterance: string, age: int64, w: "float[-1]", tags: "bytes[-1]", m: "int64[-1,2]"}`,
		"utterance:string age:int64 w:fp32[-1] tags:bytes[-1] m:int64[-1,2]").Run(t,
		examples(full), fullRow, examples(empty), emptyRow, examples(""), `feature "age" is missing`)
	decode(`features: {id: int64}, feature_lists: {words: string, xy: "float[2]"}`, "id:int64 words:string[-1] xy:fp32[-1,2]").Run(t,
		examples(sequence), sequenceRow, examples(emptySequence), emptySequenceRow)
}

func TestReadsEverySpelling(t *testing.T) {
	decode(`features: {a: {type: "int64[-1]", default: [9]}}`, "a:int64[-1]").Run(t,
		fromHex(t, "0a0e0a0c0a016112071a050801089601"), `{"a": [1,150]}`, // unpacked
		fromHex(t, "0a0e0a0c0a016112071a050a01010802"), `{"a": [1,2]}`, // packed, then unpacked
		fromHex(t, "0a0c0a0a12051a030a01010a0161"), `{"a": [1]}`, // the value before the key
		fromHex(t, "0a180a0a0a016112051a030a01010a0a0a016112051a030a0102"), `{"a": [2]}`, // the key twice
		fromHex(t, "0a0c0a0a0a016112051a030a01010a0c0a0a0a016112051a030a0102"), `{"a": [2]}`, // two Examples, joined
		fromHex(t, "0a130a110a016112051a030a010112051a030a0102"), `{"a": [1,2]}`, // the value in two parts
		fromHex(t, "78010a0c0a0a0a016112051a030a0101"), `{"a": [1]}`, // an unknown field
		fromHex(t, "0a070a050a01611200"), `{"a": [9]}`, // no list is missing
		fromHex(t, "0a090a070a016112021a00"), `{"a": []}`) // an empty list is not
	decode(`features: {a: {type: "float[2]", optional: true}}`, "a:fp32[2]").Run(t,
		fromHex(t, "0a130a110a0161120c120a0d0000803f0d00000040"), `{"a": [1,2]}`, examples(""), `{"a": null}`)
}

func TestBadExamplesFailTheirRow(t *testing.T) {
	decode("features: {a: int64}", "a:int64").Run(t,
		fromHex(t, "0a0c0a0a0a016112051a030a01"), "not a serialized Example",
		fromHex(t, "0affffffffffffffff7f"), "not a serialized Example",
		fromHex(t, "0a0c0a0a0a016112051a030a0181"), "not a serialized Example",
		fromHex(t, strings.Repeat("7b", 100_000)), "not a serialized Example",
		fromHex(t, "0a0e0a0c0a016112071a050801089601"), "expected int64, but got 2 values",
		fromHex(t, "0a0f0a0d0a0161120812060a040000803f"), "expected int64, but it holds float")
	decode(`features: {tags: "string[-1]"}`, "tags:string[-1]").Run(t, examples(full), "not UTF-8")
	field := func(number protowire.Number, body []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), body)
	}
	endless := field(2, field(1, append(field(1, []byte("a")), field(2, []byte(strings.Repeat("\x0a\x00", 1<<20+1)))...)))
	lists := decode(`feature_lists: {a: "int64[-1]"}`, "a:int64[-1,-1]")
	lists.Run(t, fromHex(t, "12160a140a0161120f0a051a030a01010a061a040a020203"), "step 1 has 2 values, and step 0 has 1",
		fromHex(t, "12170a150a016112100a051a030a01010a000a051a030a0102"), "step 1 has 0 values, and step 0 has 1")
	_, err := dagtest.Ask(t, dagtest.Open(t, lists.Config(), lists.Kind), examples(base64.StdEncoding.EncodeToString(endless)))
	dagtest.ExpectError(t, err, "more steps than the limit of 1048576")
}

func requestOf(example string) *dag.Request {
	return &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{tensor.Scalar(example).As(tensor.Bytes)}}}}
}

func TestUnwantedFeaturesTakeNoMemory(t *testing.T) {
	step := decode("features: {a: int64}", "a:int64")
	plan := dagtest.Open(t, step.Config(), step.Kind)
	example := protowire.AppendString([]byte{0x0a}, strings.Repeat("\x0a\x00", 1<<20)+"\x0a\x0a\x0a\x01a\x12\x05\x1a\x03\x0a\x01\x07")
	req := requestOf(string(example))

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	rows, err := plan.Run(t.Context(), req)
	runtime.ReadMemStats(&after)
	if err != nil || !rows[0].Values[0].Equal(tensor.Scalar(int64(7))) {
		t.Fatalf("got %v, %v", rows, err)
	}
	if took := after.TotalAlloc - before.TotalAlloc; took > 2*uint64(len(example)) {
		t.Errorf("%d bytes took %d", len(example), took)
	}
}

func TestALongSequenceTakesMemoryInProportion(t *testing.T) {
	const steps = 20_000
	field := func(tag byte, body string) string { return string(protowire.AppendString([]byte{tag}, body)) }
	oneInteger := field(0x0a, "\x1a\x03\x0a\x01\x07")
	req := requestOf(field(0x12, field(0x0a, field(0x0a, "a")+field(0x12, strings.Repeat(oneInteger, steps)))))
	step := decode("feature_lists: {a: int64}", "a:int64[-1]")
	plan := dagtest.Open(t, step.Config(), step.Kind)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := plan.Run(t.Context(), req)
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; err != nil || took > 100*steps {
		t.Errorf("got %v, after allocating %d bytes", err, took)
	}
}

func TestWrongConfigs(t *testing.T) {
	for keys, want := range map[string]string{
		"features: {}":                                    "name at least one",
		"features: {a: double}":                           `a: unknown type "double"`,
		"features: {a: int64}":                            "needs integer[...], but a is fp32",
		`features: {a: "float[3]"}`:                       "needs number[3], but a is fp32",
		`features: {a: "float[-1,-1]"}`:                   "only one of its axes",
		"features: {a: {type: float, optinal: true}}":     `did you mean "optional"`,
		"features: {a: {type: float, optional: 3}}":       "optional: expected a bool, but got a number",
		"features: {a: {optional: true}}":                 `key "type" is missing`,
		"features: {a: [float]}":                          "but got a list",
		"features: {a: {type: float, default: x}}":        "default: expected fp32",
		"features: {b: {type: float, optional: true}}":    `"b" is not wired`,
		"features: {a: float}, feature_lists: {a: float}": "features has this name too",
		"feature_lists: {a: float}":                       "an item for each step",
	} {
		steptest.Refused(t, tfexample.Kind, "a: fp32", keys, want)
	}
}

// Whatever the bytes, decoding blames the caller or gives values that encoding and decoding again leave as they are.
func FuzzDecode(f *testing.F) {
	for _, seed := range []string{full, empty, sequence, emptySequence} {
		data, _ := base64.StdEncoding.DecodeString(seed)
		f.Add(data)
	}
	const features = `
        features: {age: {type: int64, optional: true}, w: {type: "float[-1]", optional: true}, tags: {type: "bytes[-1]", optional: true}}
        feature_lists: {words: {type: string, optional: true}, xy: {type: "float[-1]", optional: true}}`
	plan := dagtest.Open(f, `
version: 1
ensembles:
  e:
    inputs: {examples: bytes}
    steps:
      - name: a
        kind: tf_example_decode`+features+`
      - name: again
        kind: tf_example`+features+`
      - name: b
        kind: tf_example_decode`+features+`
    outputs: {a1: a.age, b1: b.age, a2: a.w, b2: b.w, a3: a.tags, b3: b.tags, a4: a.words, b4: b.words, a5: a.xy, b5: b.xy}`,
		tfexample.Kind, tfexample.DecodeKind)
	f.Fuzz(func(t *testing.T, data []byte) {
		rows, err := plan.Run(t.Context(), requestOf(string(data)))
		if err != nil {
			if dag.CodeOf(err) != dag.Invalid || !strings.Contains(err.Error(), `step "a"`) {
				t.Fatal(err)
			}
			return
		}
		for i := 0; i < len(rows[0].Values); i += 2 {
			if !rows[0].Values[i].Equal(rows[0].Values[i+1]) {
				t.Errorf("output %d changed on the way round", i)
			}
		}
	})
}
