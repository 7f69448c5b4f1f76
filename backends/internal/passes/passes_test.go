package passes

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
)

func fileOf(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func readSignature(data []byte) (*onnxir.Signature, error) { return onnxir.ReadSignature(fileOf(data)) }

func mustRead(t *testing.T, data []byte) *onnxir.Graph {
	t.Helper()
	g, err := onnxir.Read(fileOf(data))
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// apply returns the model after a pass, or nil if the pass leaves it as it is.
func apply(pass Pass, data []byte) ([]byte, error) {
	g, err := onnxir.Read(fileOf(data))
	if err != nil {
		return nil, err
	}
	if err := pass(g); err != nil || !g.Changed() {
		return nil, err
	}
	return g.Encode()
}

// message encodes field num around its parts.
func message(num protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, num, protowire.BytesType), slices.Concat(parts...))
}

// model encodes a model with an IR version, an opset and the given fields of a graph.
func model(graph ...[]byte) []byte {
	return slices.Concat([]byte{0x08, 9}, message(7, graph...), message(8, []byte{0x10, 19}))
}
