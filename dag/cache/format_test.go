package cache

import (
	"encoding/binary"
	"encoding/hex"
	"slices"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// golden is an entry as gateways have left it in Redis. If it must change, the version in magic must too.
const golden = "7475747469" + "01" + "fbd095ffbc31" + // magic, version, time
	"05" + "0c0102" + "0000803f000020c0" + "00" + "0e00" + "02c3a9" + "09020100" + "1001" + "01027b7d" + // the values
	"01" + "02" + "010001" + "0f0001ff" + // one piece
	"01" + "0174" + "03637574" + // one note
	"4dfff106"

func goldenRow() dag.Row {
	return dag.Row{
		Values: []tensor.Tensor{
			tensor.Vector([]float32{1, -2.5}), {}, tensor.Scalar("é"), tensor.Zeros(tensor.Int64, 1,
				0), tensor.Vector([]string{"{}"}).As(tensor.JSON),
		},
		Pieces: [][]tensor.Tensor{{tensor.Scalar(true), tensor.Scalar("\xff").As(tensor.Bytes)}},
		Notes:  []dag.Note{{Step: "t", Kind: dag.Truncated, Message: "cut"}},
	}
}

func same(a, b []tensor.Tensor) bool { return slices.EqualFunc(a, b, tensor.Tensor.Equal) }

func TestGoldenEntry(t *testing.T) {
	row := goldenRow()
	written := time.UnixMilli(1700000000123)
	if got := hex.EncodeToString(encode(key{1}, written, row)); got != golden {
		t.Errorf("the format has changed:\n got %s\nwant %s", got, golden)
	}
	data, _ := hex.DecodeString(golden)
	e := decode(key{1}, data)
	if e == nil || !e.written.Equal(written) || !same(e.row.Values, row.Values) ||
		!slices.EqualFunc(e.row.Pieces, row.Pieces, same) || !slices.Equal(e.row.Notes, row.Notes) {
		t.Fatalf("it is read as %+v", e)
	}
	if decode(key{2}, data) != nil {
		t.Error("it is read under another key")
	}
	for i := range data {
		damaged := slices.Clone(data)
		damaged[i] ^= 4
		if decode(key{1}, damaged) != nil || decode(key{1}, data[:i]) != nil {
			t.Errorf("damage at byte %d goes unnoticed", i)
		}
	}
	for code, name := range []string{"any", "bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64",
		"fp16", "bf16", "fp32", "fp64", "string", "bytes", "json"} {
		if got := tensor.DType(code).String(); got != name {
			t.Errorf("entries have %d for %s, which now means %s", code, name, got)
		}
	}
}

func TestKeysTellRowsApart(t *testing.T) {
	text := tensor.Scalar[string]
	req := &dag.Request{}
	for _, values := range [][]tensor.Tensor{
		{text("ab"), text("c")}, {text("a"), text("bc")}, {text(""), {}}, {{}, text("")}, {text("")}, {text("").As(tensor.Bytes)},
		{tensor.Vector([]string{"ab", "c"})}, {tensor.Vector([]string{"a", "bc"})}, {tensor.Vector([]string{""})},
		{tensor.Zeros(tensor.Int32, 2, 3)}, {tensor.Zeros(tensor.Int32, 3, 2)}, {tensor.Zeros(tensor.Int32,
			6)}, {tensor.Zeros(tensor.FP32, 6)},
	} {
		req.Rows = append(req.Rows, dag.Row{Values: values}, dag.Row{Pieces: [][]tensor.Tensor{values}})
	}
	seen := map[key]bool{}
	for i, k := range new(step).keys(req, "", "") {
		if seen[k] {
			t.Errorf("row %d has the key of an earlier one", i)
		}
		seen[k] = true
	}
}

func FuzzDecode(f *testing.F) {
	data := encode(key{}, time.UnixMilli(1), goldenRow())
	f.Add(data[len(magic) : len(data)-4])
	f.Fuzz(func(t *testing.T, body []byte) {
		data := append([]byte(magic), body...)
		if e := decode(key{}, binary.LittleEndian.AppendUint32(data, checksum(key{}, data))); e != nil {
			if again := decode(key{}, encode(key{}, e.written, e.row)); again == nil || !same(again.row.Values, e.row.Values) {
				t.Fatal("what was read is not written back the same")
			}
		}
	})
}
