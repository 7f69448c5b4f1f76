package passes

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

// split returns a nil graph for a model that is left as it is.
func split(t *testing.T, data []byte) (graph, weights []byte, err error) {
	var folder string
	graph, err = apply(Split(func() (string, error) {
		folder = t.TempDir()
		return folder, nil
	}), data)
	if graph == nil || err != nil {
		return nil, nil, err
	}
	weights, err = os.ReadFile(filepath.Join(folder, onnxir.WeightsFile))
	return graph, weights, err
}

func TestSplitMovesOnlyLargeWeights(t *testing.T) {
	first := bytes.Repeat([]byte("abc"), 50001)
	second := bytes.Repeat([]byte("d"), 20032)
	name := message(8, []byte("w"))
	inModel := []byte{0x70, 0}
	small := message(5, name, message(9, []byte("few")))
	moved := func(offset, length string) []byte {
		entry := func(key, value string) []byte { return message(13, message(1, []byte(key)), message(2, []byte(value))) }
		return message(5, name, entry("location", onnxir.WeightsFile), entry("offset", offset), entry("length", length), []byte{0x70, 1})
	}
	graph, weights, err := split(t, model(message(5, name, message(9, first), inModel), small, message(5, name, message(9, second))))
	if want := model(moved("0", "150003"), small, moved("150016", "20032")); err != nil || !bytes.Equal(graph, want) {
		t.Errorf("got %q and %v\nwant %q", graph, err, want)
	}
	if !bytes.Equal(weights, slices.Concat(first, make([]byte, 13), second)) {
		t.Errorf("the %d bytes of weights are not the model's", len(weights))
	}
}

func TestSplitSaysWhyItGivesUp(t *testing.T) {
	g := mustRead(t, model(message(5, message(9, make([]byte, 17<<10)))))
	err := Split(func() (string, error) { return filepath.Join(t.TempDir(), "missing"), nil })(g)
	if !errors.Is(err, os.ErrNotExist) || g.Changed() || !g.HasLargeWeights() {
		t.Errorf("got %v; the graph has changed: %t", err, g.Changed())
	}
}

func FuzzSplit(f *testing.F) {
	f.Add(model(message(11, message(1, []byte("w"))), message(5, message(8, []byte("w")), message(9, make([]byte, 17<<10)))))
	f.Fuzz(func(t *testing.T, data []byte) {
		graph, _, err := split(t, data)
		before, fault := readSignature(data)
		if graph == nil || err != nil || fault != nil {
			return
		}
		if after, err := readSignature(graph); err != nil || !reflect.DeepEqual(before.Inputs, after.Inputs) {
			t.Errorf("%+v became %+v, %v", before, after, err)
		}
	})
}
