package onnxir

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestONNXChecksAndRunsAGraph(t *testing.T) {
	var g Graph
	rows := Axis{Name: "rows"}
	x := g.Input("x", Float32, rows, Axis{Size: 2})
	weight := g.Weight(Float16, []int{2, 2}, func(w io.Writer) error {
		_, err := w.Write(AppendFloats(nil, Float16, 10, 20, -30, -40))
		return err
	})
	y := g.With(Int("transB", 1), Float("alpha", 0.5)).Op("com.microsoft.FusedMatMul", x, g.Cast(weight, Float32))
	y = g.Op("Add", g.With(String("approximate", "tanh")).Op("Gelu", y), g.Real(Float32, 1))
	g.Output("y", g.Reshape(y, -1, 1, 2), Float32, rows, Axis{Size: 1}, Axis{Size: 2})
	model, err := g.Encode()
	if err != nil || len(model) != cap(model) {
		t.Fatalf("%d bytes in a buffer of %d: %v", len(model), cap(model), err)
	}
	got := testenv.Python(t, model, "-c", `import sys, numpy, onnx, onnxruntime
model = sys.stdin.buffer.read()
onnx.checker.check_model(model)
session = onnxruntime.InferenceSession(model)
print(session.get_outputs()[0].shape, session.run(["y"], {"x": numpy.float32([[1, 2]])})[0].tolist())`)
	if want := "['rows', 1, 2] [[[26.0, 1.0]]]"; strings.TrimSpace(string(got)) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSavedWeightsLieBesideTheModel(t *testing.T) {
	var g Graph
	for i, size := range []int{maxInline + 1, 3, maxInline + 2} {
		weight := g.Weight(Uint8, []int{size}, func(w io.Writer) error {
			_, err := w.Write(bytes.Repeat([]byte{byte(i + 1)}, size))
			return err
		})
		g.Output(strconv.Itoa(i), weight, Uint8, Axis{Size: size})
	}
	path, err := g.Save(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	got := testenv.Python(t, nil, "-c", `import os, sys, onnxruntime
outputs = onnxruntime.InferenceSession(sys.argv[1]).run(None, {})
print(os.path.getsize(sys.argv[1]) < 1000, [(len(v), set(v.tolist())) for v in outputs])`, path)
	if want := "True [(16385, {1}), (3, {2}), (16386, {3})]"; strings.TrimSpace(string(got)) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestEncodeRefuses(t *testing.T) {
	encode := func(write func(io.Writer) error, shape ...int) error {
		var g Graph
		g.Weight(Float32, shape, write)
		_, err := g.Encode()
		return err
	}
	if err := encode(nil, 1<<15, 1<<14); !errors.Is(err, ErrTooLarge) {
		t.Errorf("2 GiB of weights: %v", err)
	}
	if err := encode(func(io.Writer) error { return nil }, 3); err == nil || !strings.Contains(err.Error(), "0 bytes, expected 12") {
		t.Errorf("a short weight: %v", err)
	}
	if err := encode(func(io.Writer) error { return io.ErrClosedPipe }, 3); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed read: %v", err)
	}
}
