package onnxheader_test

import (
	"bytes"
	"io"
	"reflect"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/onnxheader"
)

func split(data []byte) (graph, weights []byte, err error) {
	var file bytes.Buffer
	graph, err = onnxheader.Split(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), &file, "w.bin")
	return graph, file.Bytes(), err
}

func TestSplitMovesOnlyLargeWeights(t *testing.T) {
	first := bytes.Repeat([]byte("abc"), 50001)
	second := bytes.Repeat([]byte("d"), 20032)
	name := message(8, []byte("w"))
	inModel := []byte{0x70, 0}
	small := message(5, name, message(9, []byte("few")))
	moved := func(offset, length string) []byte {
		entry := func(key, value string) []byte { return message(13, message(1, []byte(key)), message(2, []byte(value))) }
		return message(5, name, entry("location", "w.bin"), entry("offset", offset), entry("length", length), []byte{0x70, 1})
	}
	graph, weights, err := split(model(message(5, name, message(9, first), inModel), small, message(5, name, message(9, second))))
	if want := model(moved("0", "150003"), small, moved("150016", "20032")); err != nil || !bytes.Equal(graph, want) {
		t.Errorf("got %q and %v\nwant %q", graph, err, want)
	}
	if !bytes.Equal(weights, slices.Concat(first, make([]byte, 13), second)) {
		t.Errorf("the %d bytes of weights are not the model's", len(weights))
	}
}

func FuzzSplit(f *testing.F) {
	f.Add(model(message(11, message(1, []byte("w"))), message(5, message(8, []byte("w")), message(9, []byte("few")))))
	f.Fuzz(func(t *testing.T, data []byte) {
		graph, _, err := split(data)
		before, fault := read(data)
		if err != nil || fault != nil {
			return
		}
		if after, err := read(graph); err != nil || !reflect.DeepEqual(before.Inputs, after.Inputs) {
			t.Errorf("%+v became %+v, %v", before, after, err)
		}
	})
}
