package pixels

import "math"

// The arithmetic here is Pillow's, operation for operation. A product inside float64() is one that must be rounded
// before it is added to, which some processors would otherwise do in one step.

// pillowNearest returns the source position of each pixel on one axis. As in Pillow, the steps are added up, with their
// rounding errors.
func pillowNearest(from, to int) []int {
	positions := make([]int, to)
	step := float64(from) / float64(to)
	at := float64(step / 2)
	for i := range positions {
		positions[i] = min(int(at), from-1)
		at += step
	}
	return positions
}

// A kernel weighs a pixel by its signed distance, up to a radius.
type kernel struct {
	radius float64
	weight func(x float64) float64
}

var pillowKernels = map[Filter]kernel{
	PillowBox: {0.5, func(x float64) float64 {
		if x > -0.5 && x <= 0.5 {
			return 1
		}
		return 0
	}},
	PillowBilinear: {1, func(x float64) float64 { return max(0, 1-math.Abs(x)) }},
	PillowHamming: {1, func(x float64) float64 {
		if x == 0 {
			return 1
		}
		if math.Abs(x) >= 1 {
			return 0
		}
		return sinc(x) * (float64(float32(0.54)) + float64(float64(float32(0.46))*math.Cos(x*math.Pi)))
	}},
	PillowBicubic: {2, func(x float64) float64 {
		x = math.Abs(x)
		if x < 1 {
			return float64((float64(1.5*x)-2.5)*x*x) + 1
		}
		if x < 2 {
			return (float64((float64((x-5)*x)+8)*x) - 4) * -0.5
		}
		return 0
	}},
	PillowLanczos: {3, func(x float64) float64 {
		if x < -3 || x >= 3 {
			return 0
		}
		return sinc(x) * sinc(x/3)
	}},
}

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(x*math.Pi) / (x * math.Pi)
}

// weightBits is the number of fraction bits in a fixed-point weight.
const weightBits = 22

// taps says what each pixel on one axis of a result is made of.
type taps struct {
	spans   []span
	weights []int32 // for each span in turn, padded with a zero to an even count
}

// A span is the run of source pixels that make one pixel of the result.
type span struct{ first, count int32 }

// newTaps returns the taps that resize an axis from one length to another.
func newTaps(from, to int, k kernel) taps {
	scale := float64(from) / float64(to)
	radius := float64(k.radius * max(1, scale))
	shrink := 1 / max(1, scale)
	maxTaps := 2*int(math.Ceil(radius)) + 2
	t := taps{spans: make([]span, to), weights: make([]int32, 0, to*maxTaps)}
	exact := make([]float64, 0, maxTaps)
	for i := range t.spans {
		center := float64((float64(i) + 0.5) * scale)
		first := max(0, int(center-radius+0.5))
		end := min(from, int(center+radius+0.5))
		var sum float64
		exact = exact[:0]
		for at := first; at < end; at++ {
			weight := k.weight(float64((float64(at) - center + 0.5) * shrink))
			exact = append(exact, weight)
			sum += weight
		}
		for _, weight := range exact {
			if sum != 0 {
				weight /= sum
			}
			t.weights = append(t.weights, int32(weight*(1<<weightBits)+math.Copysign(0.5, weight)))
		}
		t.spans[i] = span{first: int32(first), count: int32(end - first)}
		if len(exact)%2 == 1 {
			t.weights = append(t.weights, 0)
		}
	}
	return t
}

// resizeAsPillow resizes one axis at a time, and rounds to bytes between them. The order of the axes therefore shows in
// the result, and must be Pillow's.
func (m Image) resizeAsPillow(width, height int, k kernel) Image {
	rowsLost := m.Height - height
	columnsLost := m.Width - width
	if rowsLost > 0 && rowsLost > 2*columnsLost {
		return m.resizeHeight(height, k).resizeWidth(width, k)
	}
	return m.resizeWidth(width, k).resizeHeight(height, k)
}

func (m Image) resizeWidth(width int, k kernel) Image {
	if width == m.Width {
		return m
	}
	out := New(width, m.Height, m.Channels)
	t := newTaps(m.Width, width, k)
	done := mixColumnsVector(out, m, t)
	for y := done; y < m.Height; y++ {
		mixColumns(out.Row(y), m.Row(y), m.Channels, t)
	}
	return out
}

// mixColumns resizes one row.
func mixColumns(dst, src []byte, channels int, t taps) {
	const half = 1 << (weightBits - 1)
	rest := t.weights
	for x, s := range t.spans {
		weights := rest[:s.count]
		from := src[int(s.first)*channels:]
		to := dst[x*channels:][:channels]
		rest = rest[(s.count+1)&^1:]
		if channels == 3 {
			r := int32(half)
			g := int32(half)
			b := int32(half)
			for i, weight := range weights {
				p := from[3*i : 3*i+3 : 3*i+3]
				r += weight * int32(p[0])
				g += weight * int32(p[1])
				b += weight * int32(p[2])
			}
			to[0] = clamp(r >> weightBits)
			to[1] = clamp(g >> weightBits)
			to[2] = clamp(b >> weightBits)
			continue
		}
		for c := range to {
			sum := int32(half)
			for i, weight := range weights {
				sum += weight * int32(from[i*channels+c])
			}
			to[c] = clamp(sum >> weightBits)
		}
	}
}

func (m Image) resizeHeight(height int, k kernel) Image {
	if height == m.Height {
		return m
	}
	out := New(m.Width, height, m.Channels)
	t := newTaps(m.Height, height, k)
	size := m.Width * m.Channels
	rest := t.weights
	sums := make([]int32, size)
	for y, s := range t.spans {
		dst := out.Row(y)
		src := m.Pix[int(s.first)*size:]
		weights := rest[:s.count]
		rest = rest[(s.count+1)&^1:]
		if !mixRowsVector(dst, src, weights) {
			mixRows(dst, src, weights, sums)
		}
	}
	return out
}

// mixRows fills dst with the weighted sum of the first rows of src. sums is scratch space that comes as zeros, and is
// left so.
func mixRows(dst, src []byte, weights, sums []int32) {
	for i, weight := range weights {
		for x, value := range src[i*len(sums):][:len(sums)] {
			sums[x] += weight * int32(value)
		}
	}
	for x, sum := range sums {
		dst[x] = clamp((sum + 1<<(weightBits-1)) >> weightBits)
		sums[x] = 0
	}
}
