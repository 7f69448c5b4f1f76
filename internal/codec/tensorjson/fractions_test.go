package tensorjson

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"
)

func expectListAsOneByOne(t *testing.T, floats []float32) {
	t.Helper()
	var want []byte
	for i, f := range floats {
		want = appendFloat32(appendComma(want, i), f)
	}
	if got := appendFloat32s(nil, floats); !bytes.Equal(got, want) {
		t.Fatalf(" got %s\nwant %s", got, want)
	}
}

func TestAListOfFractionsIsWrittenAsEachIsAlone(t *testing.T) {
	floats := make([]float32, 0, 1001)
	for raw := uint64(math.Float32bits(0x1p-17)); raw <= uint64(math.Float32bits(2)); raw += *stride {
		floats = append(floats, math.Float32frombits(uint32(raw|raw%3<<31)))
		if len(floats) == cap(floats) {
			expectListAsOneByOne(t, floats)
			floats = floats[:0]
		}
	}

	// Short decimals, and others that end a run of fractions at any place.
	random := rand.New(rand.NewPCG(1, 1))
	others := []float32{0, 0.25, 1, -17.5, 1e-9, float32(math.NaN()), float32(math.Inf(-1))}
	for length := range 300 {
		floats = floats[:length]
		for i := range floats {
			floats[i] = float32(random.IntN(2000)-1000) / float32(math.Pow10(3+random.IntN(2)))
			if random.IntN(60) == 0 {
				floats[i] = others[random.IntN(len(others))]
			}
		}
		expectListAsOneByOne(t, floats)
	}
}

func BenchmarkEmbedding(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	floats := make([]float32, 256*64)
	for i := range floats {
		floats[i] = float32(random.NormFloat64()) / 16
	}
	var text []byte
	for i := 0; b.Loop(); i++ {
		text = appendFloat32s(text[:0], floats[i%64*256:][:256])
	}
}
