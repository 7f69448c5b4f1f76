package kernels

import (
	"fmt"
	"testing"
)

// BenchmarkLinear runs the layers of MiniLM and BERT-base. It cycles through more weights than a core's cache holds.
func BenchmarkLinear(b *testing.B) {
	layers := []Linear{
		{In: 384, Out: 1152}, {In: 384, Out: 1536, Activation: GELU}, {In: 1536, Out: 384},
		{In: 768, Out: 3072, Activation: GELU}, {In: 3072, Out: 768},
	}
	for _, set := range supported {
		for _, format := range []Format{Int16, Int8, FP32} {
			for _, l := range layers {
				l.Format = format
				for _, rows := range []int{1, 41, 384} {
					b.Run(fmt.Sprintf("%s/%s/%dx%d/%d", set.Name, format, l.In, l.Out, rows), func(b *testing.B) {
						benchmarkLinear(b, set, l, rows)
					})
				}
			}
		}
	}
}

func benchmarkLinear(b *testing.B, set *InstructionSet, l Linear, rows int) {
	random := newRandom()
	packed := mustPack(b, l.Format, Weights{In: l.In, Out: l.Out, Values: normal(random, l.In*l.Out)})
	copies := make([][]byte, 16)
	for i := range copies {
		copies[i] = new(buffer).bytes(len(packed))
		copy(copies[i], packed)
	}
	x := normal(random, rows*l.In)
	out := new(buffer).floats(rows * l.Out)
	for i := 0; b.Loop(); i++ {
		l.Packed = copies[i%len(copies)]
		set.Linear(l, out, x, nil, Threads{})
	}
	reportProducts(b, rows*l.In*l.Out)
}

func BenchmarkAttention(b *testing.B) {
	for _, set := range supported {
		for _, headSize := range []int{32, 64} {
			for _, length := range []int{12, 41, 512} {
				b.Run(fmt.Sprintf("%s/%d/%d", set.Name, headSize, length), func(b *testing.B) {
					a := newAttention(newRandom(), 12, headSize, length)
					out := make([]float32, length*a.Heads*headSize)
					for b.Loop() {
						set.Attention(a, out, Threads{})
					}
					reportProducts(b, 2*length*len(out))
				})
			}
		}
	}
}

func BenchmarkPack(b *testing.B) {
	w := Weights{In: 384, Out: 1536, Values: normal(newRandom(), 384*1536), ByInput: true}
	for b.Loop() {
		mustPack(b, Int16, w)
	}
}

func reportProducts(b *testing.B, products int) {
	b.ReportMetric(2*float64(products)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GOP/s")
}
