package cache

import (
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestKeptJSON(t *testing.T) {
	s := &section{TTL: time.Hour, MaxBytes: 1 << 20}
	s.start()
	defer s.Close() //nolint:errcheck // it has no Redis
	zeros := tensor.Zeros(tensor.FP32, 500)
	other := tensor.Zeros(tensor.FP32, 2, 250)
	e := decode(key{}, encode(key{}, time.Now(), dag.Row{Values: []tensor.Tensor{{}, zeros}}))
	s.putInMemory(key{}, e)
	s.memory.CleanUp()
	before := s.memory.WeightedSize()
	for _, value := range []tensor.Tensor{zeros, zeros, other, {}, zeros} {
		if got, want := e.row.JSON([]byte("x"), value), tensorjson.Append([]byte("x"), value); string(got) != string(want) {
			t.Errorf("%s is written as %.40s", value, got)
		}
	}
	s.memory.CleanUp()
	if grown := s.memory.WeightedSize() - before; grown < 1000 || grown > 1999 {
		t.Errorf("a text of 1 kB has added %d bytes", grown)
	}
}
