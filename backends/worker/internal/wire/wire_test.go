package wire_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/tensor"
)

func encode(m wire.Message) []byte {
	var b bytes.Buffer
	_ = wire.Write(&b, m)
	return b.Bytes()
}

var sample = wire.Message{Kind: wire.Response, Flags: wire.Final, ID: 7, Meta: &wire.Meta{Error: "é"}, Tensors: []wire.Tensor{
	{Name: "text", Value: tensor.New([]string{"a", "", "\xff"}, 3, 1).As(tensor.Bytes)},
	{Name: "large", Value: tensor.Zeros(tensor.FP16, 2, 2048)},
	{Name: "flag", Value: tensor.Scalar(true)},
}}

func same(a, b wire.Message) bool {
	return a.Kind == b.Kind && a.Flags == b.Flags && a.ID == b.ID && a.Meta.Error == b.Meta.Error &&
		slices.EqualFunc(a.Tensors, b.Tensors, func(x, y wire.Tensor) bool { return x.Name == y.Name && x.Value.Equal(y.Value) })
}

func TestAMessageIsReadWholeOrNotAtAll(t *testing.T) {
	data := encode(sample)
	if m, err := wire.NewReader(bytes.NewReader(data), len(data)).Read(); err != nil || !same(m, sample) {
		t.Errorf("got %v, %v", m, err)
	}
	if _, err := wire.NewReader(bytes.NewReader(data), len(data)-1).Read(); !errors.Is(err, wire.ErrMalformed) {
		t.Errorf("past the limit: %v", err)
	}
	for _, cut := range []int{0, 15, 20, 40, 60, 1000, len(data) - 1} {
		if _, err := wire.NewReader(bytes.NewReader(data[:cut]), len(data)).Read(); err == nil {
			t.Errorf("the first %d bytes were taken for a message", cut)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(encode(sample))
	f.Add(encode(wire.Message{Kind: wire.Done, Tensors: sample.Tensors[:1]}))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := wire.NewReader(bytes.NewReader(data), 1<<16).Read()
		if err != nil {
			return
		}
		if again, err := wire.NewReader(bytes.NewReader(encode(m)), 1<<20).Read(); err != nil || !same(again, m) {
			t.Errorf("%v came back as %v, %v", m, again, err)
		}
	})
}
