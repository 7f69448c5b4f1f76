package kernels

import (
	"fmt"
	"math"
	"testing"
)

func exactNorm(n Norm, x []float32) (out []float64) {
	width := len(n.Scale)
	for ; len(x) > 0; x = x[width:] {
		var mean, variance float64
		for _, value := range x[:width] {
			if !n.RMS {
				mean += float64(value) / float64(width)
			}
		}
		for _, value := range x[:width] {
			variance += math.Pow(float64(value)-mean, 2) / float64(width)
		}
		for i, value := range x[:width] {
			result := (float64(value) - mean) / math.Sqrt(variance+float64(n.Epsilon)) * float64(n.Scale[i])
			if n.Shift != nil {
				result += float64(n.Shift[i])
			}
			out = append(out, result)
		}
	}
	return out
}

func TestNormOnOddSizesAtTheEdgesOfMemory(t *testing.T) {
	const rows = 90
	random := newRandom()
	for trial, width := range []int{3, 8, 13, 24, 32, 56, 312, 384} {
		n := Norm{Scale: normal(random, width), Epsilon: 0.01, RMS: trial%2 == 1}
		if trial%3 > 0 {
			n.Shift = normal(random, width)
		}
		x := normal(random, rows*width)
		want := make([]float32, len(x))
		portable.Norm(n, want, x, Threads{})
		if d := distance(want, exactNorm(n, x)); !(d < 3e-7) {
			t.Errorf("width %d: the twin is %g from the exact result", width, d)
		}
		for _, set := range supported {
			for _, atEnd := range []bool{false, true} {
				n.Scale = fenced(t, n.Scale, atEnd)
				n.Shift = fenced(t, n.Shift, atEnd)
				out := fenced(t, make([]float32, len(x)), atEnd)
				set.Norm(n, out, fenced(t, x, atEnd), goroutines(3))
				sameBits(t, fmt.Sprint(set.Name, ", width ", width), out, want)
			}
		}
	}
}
