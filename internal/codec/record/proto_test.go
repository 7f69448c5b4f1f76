package record_test

import (
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

// nest wraps content in a message for each field number, the first outermost.
func nest(content string, numbers ...protowire.Number) string {
	if len(numbers) == 0 {
		return content
	}
	return string(protowire.AppendString(protowire.AppendTag(nil, numbers[0], protowire.BytesType), nest(content, numbers[1:]...)))
}

// underA returns a DataMap whose key "a" has this encoded value.
func underA(value string) string { return nest(nest("a", 1)+nest(value, 2), 1) }

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestProtobufHasKonduitsNumbers(t *testing.T) {
	const one = "\x00\x00\x00\x00\x00\x00\xf0\x3f"
	const two = "\x00\x00\x00\x00\x00\x00\x00\x40"
	const noProbability = "\x00\x00\x00\x00\x00\x00\xf8\x7f"
	const boxTail = "\x4a\x00\x51" + noProbability
	for text, value := range map[string]string{
		`""`:                  "\x12\x00\x68\x01",
		`0`:                   "\x20\x00\x68\x05",
		`1.0`:                 "\x31" + one + "\x68\x04",
		`[1,2]`:               "\x60\x05" + nest("\x08\x01\x08\x02", 7, 2) + "\x68\x09",
		`[]`:                  "\x60\x01" + nest("", 7, 1) + "\x68\x09",
		`{}`:                  "\x5a\x00\x68\x08",
		`{"@BytesBase64":""}`: "\x1a\x00\x68\x02",
		`{"@Coords":[1.0]}`:   nest("\x0a\x00\x11"+noProbability+"\x19"+one, 14) + "\x68\x0a",
		`{"@x1":1.0,"@x2":2.0,"@y1":1.0,"@y2":2.0}`: nest("\x09"+one+"\x11"+two+"\x19"+one+"\x21"+two+boxTail+"\x58\x01", 10) + "\x68\x07",
		`{"@cx":1.0,"@cy":2.0,"@h":1.0,"@w":2.0}`:   nest("\x29"+one+"\x31"+two+"\x39"+one+"\x41"+two+boxTail+"\x58\x00", 10) + "\x68\x07",

		`{"@NDArrayType":"INT8","@NDArrayShape":[1],"@NDArrayDataBase64":"AQ=="}`: nest("\x08\x01\x10\x07\x1a\x01\x01", 8) + "\x68\x00",
	} {
		text = `{"a":` + text + `}`
		if got, err := read(t, text).AppendProto(t.Context(), nil); err != nil || string(got) != underA(value) {
			t.Errorf("%s is written as %q, %v", text, got, err)
		}
		if got, err := record.FromProto([]byte(underA(value))); err != nil || write(t, got) != text {
			t.Errorf("%s is read as %s, %v", text, write(t, got), err)
		}
	}
}

func TestAMessageThatComesTwiceIsMerged(t *testing.T) {
	twoParts := nest(nest("x", 1, 1)+nest("y", 1, 1), 7)
	if got, err := record.FromProto([]byte(underA(twoParts))); err != nil || write(t, got) != `{"a":["x","y"]}` {
		t.Errorf("got %s, %v", write(t, got), err)
	}
}

func TestBadProtobufIsRefusedWithItsCause(t *testing.T) {
	for data, want := range map[string]string{
		underA(nest(strings.Repeat(nest("\x0a\x01\x07", 2), 100), 7)): "this is not a DataMap", // one list in a hundred runs
		underA(""):                  `invalid: key "a": it has no value`,
		underA("\x10\x01"):          `invalid: key "a": this is not a DataMap`,
		underA(nest("\xff", 2)):     `invalid: key "a": a string is not valid UTF-8`,
		underA(nest("\x10\x63", 8)): "the unknown type 99",
		underA(nest(strings.Repeat("\x08\x01", 100), 8)): "more axes than the limit",
		strings.Repeat(underA("\x28\x01"), 4097):         "too_large: a record has more keys than the limit of 4096",
	} {
		if _, err := record.FromProto([]byte(data)); err == nil || !strings.Contains(dag.CodeOf(err).String()+": "+err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", data, err, want)
		}
	}
}

func TestProtobufThatWouldSwellIsRefusedUnparsed(t *testing.T) {
	const many = 1<<20 + 1
	deep := "\x28\x01"
	for range 500 {
		deep = nest(underA(deep), 11)
	}
	for name, data := range map[string]string{
		"entries": strings.Repeat("\x0a\x00", many),
		"boxes":   underA(nest(strings.Repeat("\x0a\x00", many), 7, 7)),
		"strings": underA(nest(strings.Repeat("\x0a\x00", many), 7, 1)),
		"chunks":  underA(nest(strings.Repeat("\x1a\x00", many), 8)),
		"depth":   underA(deep),
	} {
		encoded := []byte(data)
		var err error
		took := allocatedBy(func() { _, err = record.FromProto(encoded) })
		if dag.CodeOf(err) != dag.TooLarge || took > 1<<20 {
			t.Errorf("%s: got %v, after allocating %d bytes", name, err, took)
		}
	}
}

func TestProtobufCopiesAnArrayOnceEachWay(t *testing.T) {
	const size = 4 << 20
	r := record.Of("a", tensor.Zeros(tensor.Uint8, size))
	var err error
	took := allocatedBy(func() {
		encoded, _ := r.AppendProto(t.Context(), nil)
		_, err = record.FromProto(encoded)
	})
	if err != nil || took > 2*size+size/2 {
		t.Errorf("got %v, after allocating %d bytes", err, took)
	}
}

func BenchmarkProto(b *testing.B) {
	for name, r := range map[string]record.Record{
		"small":      record.Of("text", "hello").With("x", tensor.Zeros(tensor.FP32, 1, 4)),
		"every type": read(b, everyType),
		"array":      record.Of("x", tensor.Zeros(tensor.FP32, 1<<20)),
		"numbers":    record.Of("x", record.ListOf(make([]float64, 10_000)...)),
		"boxes":      record.Of("x", record.ListOf(make([]record.Box, 100)...)),
	} {
		encoded, _ := r.AppendProto(b.Context(), nil)
		b.Run("read/"+name, func(b *testing.B) {
			for b.Loop() {
				_, _ = record.FromProto(encoded)
			}
		})
		b.Run("write/"+name, func(b *testing.B) {
			for b.Loop() {
				_, _ = r.AppendProto(b.Context(), nil)
			}
		})
	}
}
