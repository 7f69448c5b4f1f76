package onnxir_test

import (
	"bytes"
	"io"
	"runtime"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func readGraph(data []byte) (*onnxir.Graph, error) {
	return onnxir.Read(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
}

// expectSameWhenWritten compares a graph's encoding with its file, as the protobuf library parses the two.
func expectSameWhenWritten(t *testing.T, g *onnxir.Graph, data []byte) {
	t.Helper()
	var before, after pb.Model
	if proto.Unmarshal(data, &before) != nil {
		return // the fault lies in data that the graph carries unread
	}
	written, err := g.Encode()
	if err != nil {
		t.Fatal(err)
	}
	if err := proto.Unmarshal(written, &after); err != nil || !proto.Equal(&before, &after) {
		t.Errorf("the model of %d bytes came out as another, of %d: %v", len(data), len(written), err)
	}
}

// bulky returns a model with some megabytes in each place that can hold large data, beside fields that tutti does not know.
func bulky(megabytes int) []byte {
	large := bytes.Repeat([]byte{1, 2, 3, 4}, megabytes<<18+5000)
	note := message(12, []byte("a note"))
	constant := func(attribute ...[]byte) []byte {
		return message(1, message(4, []byte("Constant")), message(5, attribute...), message(6, []byte("a doc")))
	}
	return slices.Concat(message(2, []byte("a producer")), model(
		message(5, message(1, []byte{2, 3}), message(9, large), note),
		message(5, message(4, large), message(8, []byte("floats")), message(4, []byte{5, 6, 7, 8})),
		message(5, message(7, large)),
		message(5, message(9, large), message(9, []byte("the last counts"))),
		constant(message(5, message(9, large))),
		constant([]byte{0x18, 0}, bytes.Repeat([]byte{0x40, 7}, len(large)/2)),
		constant(message(6, message(5, message(9, large)))),
	))
}

func TestLargeDataStaysInTheFileAndIsWrittenBack(t *testing.T) {
	for name, data := range map[string][]byte{"bulky": bulky(4), "MiniLM": testenv.Read(t, testenv.Hub(t, miniLM))} {
		var (
			g   *onnxir.Graph
			err error
		)
		allocated := allocatedBy(func() { g, err = readGraph(data) })
		if err != nil {
			t.Fatal(err)
		}
		if allocated > 3<<20 || g.Changed() {
			t.Errorf("%s: reading %d bytes allocated %d; changed: %t", name, len(data), allocated, g.Changed())
		}
		expectSameWhenWritten(t, g, data)
	}
}

// allocatedBy returns the bytes that a function allocates.
func allocatedBy(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAListInManyPackedPartsIsReadInLinearMemory(t *testing.T) {
	const parts = 5000
	inConstant := func(tensor []byte) []byte { return message(1, message(5, bytes.Repeat(message(5, tensor), parts))) }
	for name, graph := range map[string][]byte{
		"dims":                   message(5, bytes.Repeat(message(1, []byte{1}), parts)),
		"data":                   message(5, bytes.Repeat(message(7, []byte{1}), parts)),
		"dims of merged tensors": inConstant(message(1, []byte{1})),
		"data of merged tensors": inConstant(message(7, []byte{1, 0x80, 1})),
	} {
		var (
			data = model(graph)
			g    *onnxir.Graph
			err  error
		)
		if allocated := allocatedBy(func() { g, err = readGraph(data) }); err != nil || allocated > 3<<20 {
			t.Fatalf("%s: allocated %d bytes: %v", name, allocated, err)
		}
		expectSameWhenWritten(t, g, data)
	}
}

func TestANodeAndAGraphMayHaveLongNames(t *testing.T) {
	name := bytes.Repeat([]byte("x"), 70_000)
	data := model(message(2, name), message(1, message(3, name)))
	g, err := readGraph(data)
	if err != nil {
		t.Fatal(err)
	}
	expectSameWhenWritten(t, g, data)
}

func FuzzReadAndEncode(f *testing.F) {
	f.Add(bulky(0))
	f.Add(model(message(5, message(1, []byte{2}), message(7, []byte{1}), message(1, []byte{1}), message(7, []byte{2}))))
	f.Add(model(message(1, message(5, message(6, externalInitializer("w.bin"))))))
	f.Fuzz(func(t *testing.T, data []byte) {
		if g, err := readGraph(data); err == nil {
			expectSameWhenWritten(t, g, data)
		}
	})
}
