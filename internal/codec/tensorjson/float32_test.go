package tensorjson

import (
	"bytes"
	"flag"
	"math"
	"math/rand/v2"
	"testing"
)

var stride = flag.Uint64("stride", 4099, "tries every float32 whose bits are a multiple of this; 1 takes minutes")

func TestAFloat32IsWrittenAsStrconvWritesIt(t *testing.T) {
	var got, want []byte
	check := func(f float32) {
		got = appendFloat32(got[:0], f)
		want = appendFloat(want[:0], float64(f), 32)
		if !bytes.Equal(got, want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	for raw := uint64(0); raw <= math.MaxUint32; raw += *stride {
		check(math.Float32frombits(uint32(raw)))
	}
	// These have few digits, or lie halfway between two numbers of their last digit.
	for n := range 20_000 {
		for _, unit := range []float32{1, 0.1, 1e-3, 1e-6, 1000, 1.0 / 1024} {
			check(float32(n) * unit)
		}
		check(1<<21 + float32(n)/4)
	}
}

func BenchmarkFloat32(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	floats := make([]float32, 1<<16)
	for i := range floats {
		floats[i] = float32(random.NormFloat64()) / 20
	}
	for name, write := range map[string]func([]byte, float32) []byte{
		"ours":    appendFloat32,
		"strconv": func(dst []byte, f float32) []byte { return appendFloat(dst, float64(f), 32) },
	} {
		b.Run(name, func(b *testing.B) {
			var text []byte
			for i := 0; b.Loop(); i++ {
				text = write(text[:0], floats[i%len(floats)])
			}
		})
	}
}
