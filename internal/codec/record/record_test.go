package record_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

// everyType is written as Konduit writes it.
const everyType = `{"z":"é\n","a":true,"whole":-9223372036854775808,"one":1.0,"small":1e-07,"bytes":{"@BytesBase64":"AP8="},` +
	`"array":{"@NDArrayType":"FLOAT","@NDArrayShape":[1,2],"@NDArrayDataBase64":"AACAPwAAAEA="},` +
	`"corners":{"@x1":0.1,"@x2":0.2,"@y1":0.3,"@y2":0.4,"label":"cat","probability":0.0},` +
	`"centre":{"@cx":0.1,"@cy":0.2,"@h":0.3,"@w":0.4},` +
	`"points":[{"@Coords":[1.0,2.0],"label":"eye"}],"words":["a"],"flags":[true,false],"wholes":[1,-2],"doubles":[1.0,2.5],` +
	`"inner":{"x":1,"@Metadata":{"y":2}},"@Metadata":{"note":"n"}}`

func read(t testing.TB, text string) record.Record {
	t.Helper()
	r, err := record.FromJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func write(t testing.TB, r record.Record) string {
	t.Helper()
	text, err := r.AppendJSON(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryTypeSurvivesEveryForm(t *testing.T) {
	r := read(t, everyType)
	encoded, err := r.AppendProto(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	fromProto, protoErr := record.FromProto(encoded)
	fromTensor, tensorErr := record.FromTensor(r.Tensor())
	for form, got := range map[string]record.Record{"JSON": r, "protobuf": fromProto, "tensor": fromTensor} {
		if text := write(t, got); text != everyType {
			t.Errorf("%s: %s (%v, %v)", form, text, protoErr, tensorErr)
		}
	}
	x1, y1, x2, y2 := r.Value("corners").(record.Box).Corners()
	cx, cy, width, height := r.Value("centre").(record.Box).Centre()
	got := fmt.Sprint(x1, y1, x2, y2, cx, cy, width, height, r.Value("array").(tensor.Tensor).Float32s())
	if got != "0.1 0.3 0.2 0.4 0.1 0.2 0.4 0.3 [1 2]" {
		t.Errorf("got %s", got)
	}
}

func TestOtherSpellingsAreRead(t *testing.T) {
	for text, want := range map[string]string{
		"\uFEFF {}\r\n":                                      `{}`,
		`{"a":[1,2.5],"b":[[1],[0.5]]}`:                      `{"a":[1.0,2.5],"b":[[1.0],[0.5]]}`,
		`{"a":[],"b":[[1],[2,3]],"c":[{}]}`:                  `{"a":[],"b":[[1],[2,3]],"c":[{}]}`,
		`{"a":{"@BytesArray":[0,-1]}}`:                       `{"a":{"@BytesBase64":"AP8="}}`,
		`{"a":{"@ByteBufferBase64":"AP8"}}`:                  `{"a":{"@BytesBase64":"AP8="}}`,
		`{"@metadata":{"a":1},"b":2}`:                        `{"b":2,"@Metadata":{"a":1}}`,
		`{"a":{"@Coords":[1],"label":null}}`:                 `{"a":{"@Coords":[1.0]}}`,
		`{"a":{"@label":"x","@probability":1,"@Coords":[]}}`: `{"a":{"@Coords":[],"label":"x","probability":1.0}}`,
	} {
		if got := write(t, read(t, text)); got != want {
			t.Errorf("%s gives %s", text, got)
		}
	}
}

func TestBadJSONIsRefusedWithItsCause(t *testing.T) {
	array := func(element, shape, data string) string {
		return fmt.Sprintf(`{"a":{"@NDArrayType":%q,"@NDArrayShape":%s,"@NDArrayDataBase64":%q}}`, element, shape, data)
	}
	var keys strings.Builder
	for i := range 4096 {
		fmt.Fprintf(&keys, `"%d":0,`, i)
	}
	for text, want := range map[string]string{
		``:                                "invalid: the JSON is not valid: it ends too soon",
		`[1]`:                             "invalid: the JSON is not an object",
		`{} {}`:                           "there is more after its end",
		`{"a":1,"a":2}`:                   "a field is given twice",
		`{"a":null}`:                      `invalid: key "a": null is not a value`,
		`{"a":["x",null]}`:                "null is not a value",
		`{"a":["x",true]}`:                "a list has both STRING and BOOLEAN",
		`{"a":[1,"x"]}`:                   "a list has both numbers and something else",
		`{"a":99999999999999999999}`:      "does not fit in 64 bits",
		`{"a":{"@x1":1}}`:                 "@y1 must be there",
		`{"a":{"@BytesBase64":"!"}}`:      "in base64",
		`{"a":{"@BytesArray":[300]}}`:     "a list of bytes",
		`{"a":{"@ImageData":"AAAA"}}`:     `invalid: key "a"`,
		`{"@Coords":[1]}`:                 "a lone POINT",
		array("FLAOT", "[1]", ""):         `did you mean "FLOAT"`,
		array("FLOAT", "[2]", "AAAAAA=="): "4 bytes are not an array of type FLOAT and shape [2]",
		array("FLOAT", "[-1]", ""):        "are not an array",
		array("FLOAT", "[4294967296,4294967296]", ""): "are not an array",
		array("BOOL", "[1]", "Ag=="):                  "neither 0 nor 1",
		array("UTF8", "[1]", ""):                      "send a list of strings",
		`{"a":` + strings.Repeat("[", 100):            "too_large: key \"a\": lists and records nest deeper than the limit of 64",
		`{` + keys.String() + `"a":0}`:                "too_large: a record has more keys than the limit of 4096",
		`{"a":[` + strings.Repeat(`"",`, 1<<20):       "more values than the limit",
	} {
		if _, err := record.FromJSON([]byte(text)); err == nil || !strings.Contains(dag.CodeOf(err).String()+": "+err.Error(), want) {
			t.Errorf("%.60s: got %v, want %s", text, err, want)
		}
	}
}

func TestProtobufIsBounded(t *testing.T) {
	deep := record.Of("a", true)
	for range 70 {
		deep = record.Of("a", deep)
	}
	encoded, _ := deep.AppendProto(t.Context(), nil)
	if _, err := record.FromProto(encoded); dag.CodeOf(err) != dag.TooLarge {
		t.Errorf("deep nesting: %v", err)
	}
	if _, err := record.FromProto([]byte(everyType)); dag.CodeOf(err) != dag.Invalid {
		t.Errorf("JSON as protobuf: %v", err)
	}
	if _, err := read(t, `{"a":[{}]}`).AppendProto(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "LIST of DATA") {
		t.Errorf("a list of records: %v", err)
	}
}

func TestAnImageLeavesAsPNG(t *testing.T) {
	var asPNG, asJPEG bytes.Buffer
	picture := image.NewGray(image.Rect(0, 0, 3, 2))
	if png.Encode(&asPNG, picture) != nil || jpeg.Encode(&asJPEG, picture, nil) != nil {
		t.Fatal("the image was not encoded")
	}
	text := `{"a":{"@ImageFormat":"PNG","@ImageData":"` + base64.StdEncoding.EncodeToString(asPNG.Bytes()) + `"}}`
	if got := write(t, read(t, text)); got != text {
		t.Errorf("a PNG was changed: %s", got)
	}
	for _, source := range []record.Image{{File: asJPEG.String()}, {Pixels: tensor.Zeros(tensor.Uint8, 2, 3, 3)}} {
		file := read(t, write(t, record.Of("a", source))).Value("a").(record.Image).File
		if got, err := png.Decode(strings.NewReader(file)); err != nil || got.Bounds() != picture.Bounds() {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestAFormLosesNoPartQuietly(t *testing.T) {
	const part, end = "--b\r\nContent-Disposition: form-data; name=", "--b--\r\n"
	const first = part + "a\r\n\r\n1\r\n"
	for rest, want := range map[string]string{
		part + "c; filename=\"\"\r\n\r\n\r\n" + end: `{"a":"1"}`,
		"--b\r\n":      "is cut",
		part + "c\r\n": "is cut",
		first + end:    `key "a" is given twice`,
		part + "c\r\nContent-Transfer-Encoding: base64\r\n\r\nAA==\r\n" + end: "is in base64",
	} {
		r, err := record.FromForm([]byte(first+rest), "b")
		if got := write(t, r); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gives %s, %v", rest, got, err)
		}
	}
}

func TestAnEmptyArrayCannotStandForEndlessRows(t *testing.T) {
	_, err := record.FromJSON([]byte(`{"a":{"@NDArrayType":"FLOAT","@NDArrayShape":[1000000000000,0],"@NDArrayDataBase64":""}}`))
	_, packedErr := record.FromTensor(record.Of("a", tensor.New([]string{}, 1<<40, 0)).Tensor())
	if dag.CodeOf(err) != dag.TooLarge || dag.CodeOf(packedErr) != dag.TooLarge {
		t.Errorf("got %v and %v", err, packedErr)
	}
}

func TestRaggedListsTakeNoMoreMemoryThanTheirNumbers(t *testing.T) {
	const n = 10_000 // as a rectangle, they would take 800 MB
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	list := read(t, `{"a":[[`+strings.Repeat("1,", n)+`1]`+strings.Repeat(",[1]", n)+`]}`).Value("a").(record.List)
	numbers := list.Numbers()
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; took > 1000*n || list.Len() != n+1 || !numbers.Absent() {
		t.Errorf("%d lists took %d bytes, and their numbers are %s", list.Len(), took, numbers)
	}
}

func TestATensorSharesArraysAndPixels(t *testing.T) {
	array := tensor.Zeros(tensor.FP64, 4, 4)
	pixels := tensor.Zeros(tensor.Uint8, 2, 2, 3)
	r, err := record.FromTensor(record.Of("a", array).With("b", record.ListOf(record.Image{Pixels: pixels})).Tensor())
	if err != nil {
		t.Fatal(err)
	}
	images, _, _ := record.GetList[record.Image](r, "")
	if &r.Value("a").(tensor.Tensor).Raw()[0] != &array.Raw()[0] || &images[0].Pixels.Raw()[0] != &pixels.Raw()[0] {
		t.Error("they were copied")
	}
}

func TestRecordsAreImmutableAndOrdered(t *testing.T) {
	r := read(t, `{"a":1,"b":2}`)
	changed := r.With("c", "x").With("a", 0.5).Without("b").WithMetadata(r)
	if got := write(t, r) + write(t, changed); got != `{"a":1,"b":2}{"a":0.5,"c":"x","@Metadata":{"a":1,"b":2}}` {
		t.Errorf("got %s", got)
	}
}

func TestLookup(t *testing.T) {
	r := read(t, `{"x":[[1,2],[3,4]],"ragged":[[1],[2,3]],"p":[{"@Coords":[1]}],"q":{"@Coords":[2]},"s":"a","t":"b"}`)
	array, key, err := record.Get[tensor.Tensor](r, "")
	if err != nil || key != "x" || !array.Equal(tensor.New([]float32{1, 2, 3, 4}, 2, 2)) {
		t.Errorf("got %v under %q, %v", array, key, err)
	}
	if _, key, _ := record.Get[tensor.Tensor](r.With("true", tensor.Scalar(1.0)), ""); key != "true" {
		t.Errorf("%q was preferred to a true array", key)
	}
	points, _, isList, err := record.GetAll[record.Point](r, "q")
	if err != nil || isList || !slices.Equal(points[0].Coords, []float64{2}) {
		t.Errorf("got %v, %v, %v", points, isList, err)
	}
	_, _, _, several := record.GetAll[record.Point](r, "")
	_, _, none := record.Get[record.Image](r, "")
	_, _, missing := record.Get[string](r, "u")
	_, _, mistyped := record.GetList[record.Box](r, "p")
	_, _, ragged := record.Get[tensor.Tensor](r, "ragged")
	for want, err := range map[string]error{
		`"p" and "q" are both`:                                       several,
		"no key is of type IMAGE":                                    none,
		`there is no key "u": the record has "x" (LIST of LIST)`:     missing,
		"is of type LIST of POINT, and must be LIST of BOUNDING_BOX": mistyped, "be of one length": ragged,
	} {
		if dag.CodeOf(err) != dag.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestNumbersKeepTheirTypeAndValue(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		whole := rapid.Int64().Draw(rt, "whole")
		fraction := rapid.Float64().Draw(rt, "fraction")
		text := write(t, record.Of("a", whole).With("b", fraction))
		if got := read(t, text); got.Value("a") != any(whole) || got.Value("b") != any(fraction) {
			rt.Errorf("%s is read as %v", text, got.Fields())
		}
	})
}

// checkSound holds whatever a reader accepts to the other forms.
func checkSound(t *testing.T, r record.Record, err error) {
	if err != nil {
		if code := dag.CodeOf(err); code != dag.Invalid && code != dag.TooLarge {
			t.Fatalf("%v has the code %s", err, code)
		}
		return
	}
	again, err := record.FromTensor(r.Tensor())
	if err != nil || !again.Tensor().Equal(r.Tensor()) {
		t.Fatalf("it did not survive a tensor: %v", err)
	}
	_, _ = r.AppendJSON(t.Context(), nil)
	_, _ = r.AppendProto(t.Context(), nil)
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(everyType))
	f.Add([]byte(`{"a":[[[1,2]],[[3,4.5]]],"b":[[],[1]]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := record.FromJSON(data)
		checkSound(t, r, err)
	})
}

func FuzzProto(f *testing.F) {
	seed, _ := read(f, everyType).AppendProto(f.Context(), nil)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := record.FromProto(data)
		checkSound(t, r, err)
	})
}

func FuzzTensor(f *testing.F) {
	f.Add(strings.Join(tensor.Values[string](read(f, everyType).Tensor()), "|"))
	f.Fuzz(func(t *testing.T, data string) {
		r, err := record.FromTensor(tensor.Vector(strings.Split(data, "|")).As(tensor.Bytes))
		checkSound(t, r, err)
	})
}

func FuzzForm(f *testing.F) {
	f.Add("--b\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n[1]\r\n--b--\r\n")
	f.Fuzz(func(t *testing.T, data string) {
		r, err := record.FromForm([]byte(data), "b")
		checkSound(t, r, err)
	})
}
