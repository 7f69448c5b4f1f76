package kernels

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

var formats = []Format{FP32, Int16, Int8}

// tolerances bound a row's distance from the exact result.
var tolerances = map[Format]float64{FP32: 3e-6, Int16: 2e-4, Int8: 4e-2}

func exactActivation(a Activation, x float64) float64 {
	switch a {
	case ReLU:
		return max(x, 0)
	case GELU:
		return x * (1 + math.Erf(x/math.Sqrt2)) / 2
	case TanhGELU:
		return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
	case SiLU:
		return x / (1 + math.Exp(-x))
	}
	return x
}

func exactLinear(w Weights, a Activation, x, residual []float32) []float64 {
	out := make([]float64, len(x)/w.In*w.Out)
	for at := range out {
		row := at / w.Out
		column := at % w.Out
		for i := range w.In {
			weight := w.Values[column*w.In+i]
			if w.ByInput {
				weight = w.Values[i*w.Out+column]
			}
			out[at] += float64(x[row*w.In+i]) * float64(weight)
		}
		if w.Bias != nil {
			out[at] += float64(w.Bias[column])
		}
		if residual != nil {
			out[at] += float64(residual[at])
		}
		out[at] = exactActivation(a, out[at])
	}
	return out
}

func runLinear(set *InstructionSet, l Linear, x, residual []float32, threads Threads) []float32 {
	out := make([]float32, len(x)/l.In*l.Out)
	set.Linear(l, out, x, residual, threads)
	return out
}

func newLinear(t *testing.T, format Format, w Weights, a Activation) Linear {
	return Linear{Format: format, In: w.In, Out: w.Out, Packed: mustPack(t, format, w), Activation: a}
}

func TestLinearOnOddSizesAtTheEdgesOfMemory(t *testing.T) {
	random := newRandom()
	for trial := range 120 {
		rows := 1 + trial%14
		w := Weights{In: []int{1, 7, 31, 32, 33, 128, 129, 256}[random.IntN(8)], Out: []int{5, 31, 32, 33, 64, 70}[random.IntN(6)]}
		w.Values = normal(random, w.In*w.Out)
		w.ByInput = random.IntN(2) == 0
		var residual []float32
		if random.IntN(2) == 0 {
			w.Bias = normal(random, w.Out)
			residual = normal(random, rows*w.Out)
		}
		x := normal(random, rows*w.In)
		l := newLinear(t, formats[trial%3], w, Activation(random.IntN(5)))
		name := fmt.Sprintf("%s, %d × %d × %d, activation %d", l.Format, rows, l.In, l.Out, l.Activation)

		want := runLinear(portable, l, x, residual, Threads{})
		if d := distance(want, exactLinear(w, l.Activation, x, residual)); !(d <= tolerances[l.Format]) {
			t.Errorf("%s: the twin is %g from the exact result", name, d)
		}
		for _, set := range supported {
			for _, atEnd := range []bool{false, true} {
				l.Packed = fenced(t, l.Packed, atEnd)
				out := fenced(t, make([]float32, len(want)), atEnd)
				set.Linear(l, out, fenced(t, x, atEnd), fenced(t, residual, atEnd), Threads{})
				sameBits(t, set.Name+", "+name, out, want)
			}
		}
	}
}

func TestGatedLinearOnOddSizesAtTheEdgesOfMemory(t *testing.T) {
	random := newRandom()
	for trial := range 36 {
		in := []int{7, 33, 128}[random.IntN(3)]
		out := []int{5, 32, 70, 200}[trial%4]
		activated := Weights{In: in, Out: out, Values: normal(random, in*out), Bias: normal(random, out)}
		factors := Weights{In: in, Out: out, Values: normal(random, in*out), Bias: normal(random, out)}
		l := newLinear(t, formats[trial%3], Gate(activated, factors), []Activation{GELU, SiLU}[random.IntN(2)])
		l.Out = out
		l.Gated = true
		x := normal(random, (3+trial)*in)
		name := fmt.Sprintf("%s, %d × %d, activation %d", l.Format, in, out, l.Activation)

		exact := exactLinear(activated, l.Activation, x, nil)
		for i, factor := range exactLinear(factors, Identity, x, nil) {
			exact[i] *= factor
		}
		want := runLinear(portable, l, x, nil, Threads{})
		if d := distance(want, exact); !(d <= tolerances[l.Format]) {
			t.Errorf("%s: the twin is %g from the exact result", name, d)
		}
		for _, set := range supported {
			l.Packed = fenced(t, l.Packed, true)
			got := fenced(t, make([]float32, len(want)), true)
			set.Linear(l, got, x, nil, goroutines(1+trial%3))
			sameBits(t, set.Name+", "+name, got, want)
		}
	}
}

func TestLinearGivesARowTheSameBitsInAnyBatchOnAnyThreads(t *testing.T) {
	const rows = 211
	random := newRandom()
	w := Weights{In: 200, Out: 330, Values: normal(random, 200*330), Bias: normal(random, 330)}
	x := normal(random, rows*w.In)
	residual := normal(random, rows*w.Out)
	for _, set := range supported {
		for _, format := range formats {
			l := newLinear(t, format, w, GELU)
			var alone []float32
			for row := range rows {
				alone = append(alone, runLinear(set, l, x[row*w.In:][:w.In], residual[row*w.Out:][:w.Out], goroutines(2))...)
			}
			for _, count := range []int{1, 2, 3, 7, 64} {
				for _, batch := range []int{0, 25, 100, rows} {
					got := runLinear(set, l, x[:batch*w.In], residual[:batch*w.Out], goroutines(count))
					sameBits(t, fmt.Sprintf("%s, %s, %d rows, %d threads", set.Name, format, batch, count), got, alone[:batch*w.Out])
				}
			}
		}
	}
}

// A sum is largest where the input is parallel to the weights, and the balance leaves it so.
func TestNoInputOverflowsASum(t *testing.T) {
	const in = 128
	for _, used := range []int{1, 2, 3, 4, 5, 16, 31, 32, in} {
		x := make([]float32, in)
		for i := range used {
			x[i] = float32(1 - i%2*2)
		}
		w := Weights{In: in, Out: 2, Values: slices.Concat(x, x)}
		for i := range in {
			w.Values[i] *= -1
		}
		for _, set := range allSets() {
			for _, format := range formats {
				got := runLinear(set, newLinear(t, format, w, Identity), x, nil, Threads{})
				if d := distance(got, []float64{-float64(used), float64(used)}); !(d < 1e-4) {
					t.Errorf("%s, %s: %d equal products give %v", set.Name, format, used, got)
				}
			}
		}
	}
}

// AVX2 saturates the sum of two products of bytes, which is largest where all of them have one sign.
func TestNoPairOfBytesSaturates(t *testing.T) {
	const in = 128
	ones := slices.Repeat([]float32{1}, in)
	w := Weights{In: in, Out: 2, Values: slices.Concat(ones, slices.Repeat([]float32{-1}, in))}
	l := newLinear(t, Int8, w, Identity)
	want := runLinear(portable, l, ones, nil, Threads{})
	if d := distance(want, []float64{in, -in}); !(d < 0.01) {
		t.Errorf("the twin gives %v", want)
	}
	for _, set := range supported {
		sameBits(t, set.Name, runLinear(set, l, ones, nil, Threads{}), want)
	}
}

func TestLinearKeepsItsPrecisionAtAnyMagnitude(t *testing.T) {
	random := newRandom()
	w := Weights{In: 160, Out: 40, Values: normal(random, 160*40)}
	for _, magnitude := range []float32{0, 1e-27, 1e-20, 1e-10, 1e-8, 1e10, 1e17, 1e20, 1e30, 1e36} {
		x := normal(random, w.In)
		for i := range x {
			x[i] *= magnitude
		}
		for _, set := range allSets() {
			for _, format := range formats {
				got := runLinear(set, newLinear(t, format, w, Identity), x, nil, Threads{})
				if d := distance(got, exactLinear(w, Identity, x, nil)); !(d <= tolerances[format]) {
					t.Errorf("%s, %s: inputs near %g are %g from the exact result", set.Name, format, magnitude, d)
				}
			}
		}
	}
}

func TestNaNAndInfinityComeOutAsInFP32AndSpoilNoOtherRow(t *testing.T) {
	random := newRandom()
	w := Weights{In: 70, Out: 40, Values: normal(random, 70*40), Bias: normal(random, 40)}
	w.Values[3] = 0
	w.Values[w.In+3] = 1e-9 // which is far below half a step
	clean := normal(random, 7*w.In)
	x := slices.Clone(clean)
	infinity := float32(math.Inf(1))
	x[1*w.In+69] = float32(math.NaN())
	x[3*w.In+3] = -infinity
	x[5*w.In+3] = infinity
	x[5*w.In+50] = infinity

	for _, set := range allSets() {
		for _, activation := range []Activation{Identity, ReLU, GELU, TanhGELU, SiLU} {
			l := newLinear(t, Int16, w, activation)
			want := runLinear(set, l, clean, nil, Threads{})
			for i, exact := range exactLinear(w, activation, x, nil) {
				if i/w.Out%2 == 1 {
					want[i] = float32(exact)
				}
			}
			sameBits(t, fmt.Sprint(set.Name, ", activation ", activation), runLinear(set, l, x, nil, Threads{}), want)
		}
	}
}

func TestHugeInputsWithTinyWeightsCostLittlePrecision(t *testing.T) {
	random := newRandom()
	w := Weights{In: 128, Out: 64, Values: normal(random, 128*64), ByInput: true}
	x := normal(random, w.In)
	x[9] = 300
	for i := range w.Out {
		w.Values[9*w.Out+i] /= 300
	}
	got := runLinear(portable, newLinear(t, Int16, w, Identity), x, nil, Threads{})
	if d := distance(got, exactLinear(w, Identity, x, nil)); d > 1.5e-4 {
		t.Errorf("the result is %g from the exact one", d)
	}
}

func TestPackRefusesWeightsThatAreNotFinite(t *testing.T) {
	for _, weight := range []float64{math.NaN(), math.Inf(-1), 1e36} {
		if _, err := Pack(Int16, Weights{In: 2, Out: 1, Values: []float32{1, float32(weight)}}); err == nil {
			t.Errorf("%v was packed", weight)
		}
	}
}

func TestGELUIsAsExactAsFP32Allows(t *testing.T) {
	for activation, constants := range map[Activation][]float32{GELU: erfConstants, TanhGELU: tanhConstants} {
		x := make([]float32, 200*panelWidth)
		for i := range x {
			x[i] = float32(i-len(x)/2) / 300
		}
		got := slices.Clone(x)
		gelu(got, constants, len(x)/panelWidth, panelWidth)
		for i, value := range x {
			if want := exactActivation(activation, float64(value)); math.Abs(float64(got[i])-want) > 1e-6 {
				t.Fatalf("activation %d of %v is %v, want %v", activation, value, got[i], want)
			}
		}
	}
}
