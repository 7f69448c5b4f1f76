package onnxir_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const miniLM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"

type (
	value = onnxir.Declaration
	dims  = []onnxir.Axis
)

func read(data []byte) (*onnxir.Signature, error) {
	return onnxir.ReadSignature(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

func wantModel(t *testing.T, got *onnxir.Signature, err error, want onnxir.Signature) {
	t.Helper()
	if err != nil || !reflect.DeepEqual(*got, want) {
		t.Fatalf("got %+v and %v\nwant %+v", got, err, want)
	}
}

// message encodes field num around its parts.
func message(num protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, num, protowire.BytesType), slices.Concat(parts...))
}

// model encodes a model with an IR version, an opset and the given fields of a graph.
func model(graph ...[]byte) []byte {
	return slices.Concat([]byte{0x08, 9}, message(7, graph...), message(8, []byte{0x10, 19}))
}

func externalInitializer(location string) []byte {
	return message(5, message(8, []byte("w")), message(13, message(1, []byte("location")), message(2, []byte(location))), []byte{0x70, 1})
}

func TestSignature(t *testing.T) {
	got, err := read(testenv.Read(t, testenv.ONNX(t, `g (
		float[batch, 3, ?, 0, -1] x, int64 scalar, string[] unranked, float16[2] bias = {1, 2},
		seq(float[2]) list, map(int64, float[2]) table, optional(bool[1]) maybe, sparse_tensor(float[4]) few
	) => (float[batch, 3, h, 0, w] y) <float[1] constant = {1}> { y = Add(x, constant) }`)))
	variable := onnxir.Axis{Size: -1}
	batch := onnxir.Axis{Size: -1, Name: "batch"}
	wantModel(t, got, err, onnxir.Signature{
		Opset: 19,
		Inputs: []value{
			{Name: "x", ElemType: 1, Ranked: true, Dims: dims{batch, {Size: 3}, variable, {Size: 0}, variable}},
			{Name: "scalar", ElemType: 7, Ranked: true},
			{Name: "unranked", ElemType: 8},
			{Name: "bias", ElemType: 10, Ranked: true, Dims: dims{{Size: 2}}, Default: true},
			{Name: "list", Form: "sequence"},
			{Name: "table", Form: "map"},
			{Name: "maybe", Form: "optional"},
			{Name: "few", Form: "sparse tensor"},
		},
		Outputs: []value{{
			Name: "y", ElemType: 1, Ranked: true,
			Dims: dims{batch, {Size: 3}, {Size: -1, Name: "h"}, {Size: 0}, {Size: -1, Name: "w"}},
		}},
	})
}

type countingReader struct {
	io.ReaderAt
	reads, bytes int
}

func (r *countingReader) ReadAt(p []byte, off int64) (int, error) {
	r.reads++
	r.bytes += len(p)
	return r.ReaderAt.ReadAt(p, off)
}

func TestMiniLM(t *testing.T) {
	tokens := dims{{Size: -1, Name: "batch_size"}, {Size: -1, Name: "sequence_length"}}
	want := onnxir.Signature{Opset: 11, Producer: "pytorch", Outputs: []value{
		{Name: "last_hidden_state", ElemType: 1, Ranked: true, Dims: slices.Concat(tokens, dims{{Size: 384}})},
	}}
	for _, name := range []string{"input_ids", "attention_mask", "token_type_ids"} {
		want.Inputs = append(want.Inputs, value{Name: name, ElemType: 7, Ranked: true, Dims: tokens})
	}
	testenv.Hub(t, miniLM)
	for _, where := range []string{"cached", "on the hub"} {
		t.Run(where, func(t *testing.T) {
			if where != "cached" {
				t.Setenv("HF_HUB_CACHE", t.TempDir())
			}
			r, closer, err := hub.New(nil).Peek(t.Context(), miniLM)
			if errors.Is(err, hub.ErrUnreachable) {
				testenv.Missing(t, "%v", err)
			} else if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = closer.Close() }()
			counted := &countingReader{ReaderAt: r}
			got, err := onnxir.ReadSignature(io.NewSectionReader(counted, 0, r.Size()))
			wantModel(t, got, err, want)
			if counted.reads > 50 || counted.bytes > 4<<20 {
				t.Errorf("%d reads took %d of the file's %d bytes", counted.reads, counted.bytes, r.Size())
			}
		})
	}
}

func TestExternalDataAnywhere(t *testing.T) {
	path := testenv.ONNX(t, `<ir_version: 9, opset_import: ["" : 19, "local" : 1]>
	g (bool c) => (float[2] y) <float[2] top = {1, 2}> {
		k = Constant <value = float[2] constant {1, 2}> ()
		f = local.f(k)
		y = If (c) <
			then_branch = a () => (float[2] r) <float[2] branch = {1, 2}> { r = Add(branch, top) },
			else_branch = b () => (float[2] r) { r = Identity(f) }>
	}
	<domain: "local", opset_import: ["" : 19]>
	f (x) => (y) { k = Constant <value = float[2] function {1, 2}> ()  y = Add(x, k) }`)
	const save = `import sys, onnx
from onnx import external_data_helper, numpy_helper
model = onnx.load(sys.argv[1])
for t in external_data_helper._get_all_tensors(model):
    t.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(t), t.name))
onnx.save(model, sys.argv[2], save_as_external_data=True, size_threshold=0, convert_attribute=True,
          all_tensors_to_one_file=len(sys.argv) > 3, location="weights.bin")`
	for one, want := range map[bool][]string{false: {"branch", "constant", "function", "top"}, true: {"weights.bin"}} {
		args := []string{"-c", save, path, filepath.Join(t.TempDir(), "model.onnx")}
		if one {
			args = append(args, "one file")
		}
		testenv.Python(t, nil, args...)
		got, err := read(testenv.Read(t, args[3]))
		if err != nil {
			t.Fatal(err)
		}
		slices.Sort(got.ExternalData)
		if !slices.Equal(got.ExternalData, want) {
			t.Errorf("got %q, want %q", got.ExternalData, want)
		}
	}
}

func TestExternalDataStaysInTheFolder(t *testing.T) {
	got, err := read(model(externalInitializer("./data/w.bin"), externalInitializer("data/w.bin")))
	wantModel(t, got, err, onnxir.Signature{Opset: 19, ExternalData: []string{"data/w.bin"}})
	for _, location := range []string{"", ".", "../w.bin", "a/../../w.bin", "/data/w.bin", `..\w.bin`, "C:/w.bin", "w\x00"} {
		_, err := read(model(externalInitializer(location)))
		if err == nil || !strings.Contains(err.Error(), "stays in the model's folder") {
			t.Errorf("%q: got %v", location, err)
		}
	}
}

func TestBadFiles(t *testing.T) {
	nested := []byte{}
	for range 40 {
		nested = message(1, message(5, message(6, nested)))
	}
	input := func(name string, shape []byte) []byte {
		return message(11, message(1, []byte(name)), message(2, message(1, message(2, shape))))
	}
	for _, c := range []struct{ data, want string }{
		{"", "empty"},
		{"version https://git-lfs.github.com/spec/v1\noid sha256:75\nsize 90387606\n", "Git LFS pointer"},
		{"\n<!doctype html><title>Sign in</title>", "web page"},
		{"PK\x03\x04\x00\x00", "zip archive"},
		{"\x10\x00\x00\x00\x00\x00\x00\x00{\"a\":{}}", "safetensors"},
		{"\x14\x00\x00\x00ORTM\x00\x00", "ORT format"},
		{`{"hidden_size": 384}`, "not an ONNX model"},
		{string(make([]byte, 1000)), "not an ONNX model"},
		{string(model(input("x", nil))[:8]), "cut short, with 8 bytes of at least 15"},
		{string(model(make([]byte, 50))), "corrupt at byte 4"},
		{string(model([]byte{0x58, 1})), "corrupt"},
		{string(model(input("", nil))), "corrupt"},
		{string(model(nested)), "deeper than the limit of 100"},
		{string(model(input(strings.Repeat("x", 70_000), nil))), "name of 70000 bytes"},
		{string(model(input("x", bytes.Repeat(message(1), 65)))), "more axes than the limit of 64"},
	} {
		if _, err := read([]byte(c.data)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.30q: got %v, want %q", c.data, err, c.want)
		}
	}
}

func TestASignatureTakesNoMemoryForNodes(t *testing.T) {
	node := message(1, message(4, []byte("Constant")), message(5, message(5)))
	axes := message(11, message(1, []byte("x")), message(2, message(1, message(2, bytes.Repeat(message(1), 1_000_000)))))
	for _, c := range []struct {
		graph []byte
		fault string
	}{
		{graph: bytes.Repeat(node, 100_000), fault: "<nil>"},
		{graph: bytes.Repeat(message(1), 4_000_000), fault: "other parts than the limit of 4000000"},
		{graph: axes, fault: `tensor "x" has more axes than the limit of 64`},
	} {
		var err error
		data := model(c.graph)
		if allocated := allocatedBy(func() { _, err = read(data) }); allocated > 1<<20 || !strings.Contains(fmt.Sprint(err), c.fault) {
			t.Errorf("allocated %d bytes and got %v, want %s", allocated, err, c.fault)
		}
	}
}

func TestEveryCutIsRefused(t *testing.T) {
	data := testenv.Read(t, testenv.ONNX(t, `g (float[n] x) => (float[n] y) <float[1] w = {1}> { y = Add(x, w) }`))
	for n := range data {
		if _, err := read(data[:n]); err == nil {
			t.Errorf("the first %d of %d bytes were accepted", n, len(data))
		}
	}
}

type failingReader struct{}

func (failingReader) ReadAt([]byte, int64) (int, error) { return 0, hub.ErrUnreachable }

func TestReadErrorIsKept(t *testing.T) {
	if _, err := onnxir.ReadSignature(io.NewSectionReader(failingReader{}, 0, 100)); !errors.Is(err, hub.ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	shape := message(2, message(1, []byte{0x08, 3}), message(1, message(2, []byte("n"))))
	info := slices.Concat(message(1, []byte("w")), message(2, message(1, []byte{0x08, 1}, shape)))
	f.Add(model(message(11, info), message(12, info), externalInitializer("w.bin")))
	f.Add(model(message(1, message(5, message(6, externalInitializer("a/../b"))))))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := read(data)
		if err != nil {
			return
		}
		for _, v := range slices.Concat(m.Inputs, m.Outputs) {
			if v.Name == "" || !v.Ranked && v.Dims != nil || slices.ContainsFunc(v.Dims, func(d onnxir.Axis) bool { return d.Size < -1 }) {
				t.Errorf("accepted %+v", v)
			}
		}
		for _, location := range m.ExternalData {
			if !filepath.IsLocal(location) {
				t.Errorf("accepted the location %q", location)
			}
		}
	})
}

func BenchmarkMiniLM(b *testing.B) {
	testenv.Hub(b, miniLM)
	r, closer, err := hub.New(nil).Peek(b.Context(), miniLM)
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = closer.Close() }()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := onnxir.ReadSignature(r); err != nil {
			b.Fatal(err)
		}
	}
}
