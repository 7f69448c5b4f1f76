package pixels

import "math"

// The arithmetic here is Pillow's, operation for operation. A product inside float64() is one that must be rounded
// before it is added to, which some processors would otherwise do in one step.

// pillowNearest adds up its steps, errors and all.
func pillowNearest(from, to int) []int {
	places := make([]int, to)
	step := float64(from) / float64(to)
	at := float64(step / 2)
	for i := range places {
		places[i] = min(int(at), from-1)
		at += step
	}
	return places
}

// curve weighs a pixel by its signed distance, up to a reach.
type curve struct {
	reach  float64
	weight func(x float64) float64
}

var curves = map[Filter]curve{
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
		} else if math.Abs(x) >= 1 {
			return 0
		}
		return sinc(x) * (float64(float32(0.54)) + float64(float64(float32(0.46))*math.Cos(x*math.Pi)))
	}},
	PillowBicubic: {2, func(x float64) float64 {
		x = math.Abs(x)
		if x < 1 {
			return float64((float64(1.5*x)-2.5)*x*x) + 1
		} else if x < 2 {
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

// weightBits is the fraction of a weight.
const weightBits = 22

// taps says what each pixel on one axis of a result is made of.
type taps struct {
	spans   []span
	weights []int32 // of each span in turn, with a zero after an odd count
}

type span struct{ first, count int32 }

func newTaps(from, to int, c curve) taps {
	scale := float64(from) / float64(to)
	reach := float64(c.reach * max(1, scale))
	shrink := 1 / max(1, scale)
	most := 2*int(math.Ceil(reach)) + 2
	t := taps{make([]span, to), make([]int32, 0, to*most)}
	exact := make([]float64, 0, most)
	for i := range t.spans {
		center := float64((float64(i) + 0.5) * scale)
		first := max(0, int(center-reach+0.5))
		end := min(from, int(center+reach+0.5))
		var sum float64
		exact = exact[:0]
		for at := first; at < end; at++ {
			weight := c.weight(float64((float64(at) - center + 0.5) * shrink))
			exact = append(exact, weight)
			sum = sum + weight
		}
		for _, weight := range exact {
			if sum != 0 {
				weight /= sum
			}
			t.weights = append(t.weights, int32(weight*(1<<weightBits)+math.Copysign(0.5, weight)))
		}
		t.spans[i] = (span{int32(first), int32(end - first)})
		if len(exact)%2 == 1 {
			t.weights = append(t.weights, 0)
		}
	}
	return t
}

// resizeAsPillow does one axis at a time, and rounds to bytes between them. So their order shows in the result.
func (m Image) resizeAsPillow(width, height int, c curve) Image {
	if lost := m.Height - height; lost > 0 && lost > 2*(m.Width-width) {
		return m.resizeDown(height, c).resizeAcross(width, c)
	}
	return m.resizeAcross(width, c).resizeDown(height, c)
}

func (m Image) resizeAcross(width int, c curve) Image {
	if width == m.Width {
		return m
	}
	out := New(width, m.Height, m.Channels)
	t := newTaps(m.Width, width, c)
	for y := mixColumnsQuickly(out, m, t); y < m.Height; y++ {
		mixColumns(out.Row(y), m.Row(y), m.Channels, t)
	}
	return out
}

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
				r = r + weight*int32(p[0])
				g = g + weight*int32(p[1])
				b = b + weight*int32(p[2])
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

func (m Image) resizeDown(height int, c curve) Image {
	if height == m.Height {
		return m
	}
	out := New(m.Width, height, m.Channels)
	t := newTaps(m.Height, height, c)
	size := m.Width * m.Channels
	rest := t.weights
	sums := make([]int32, size)
	for y, s := range t.spans {
		dst := out.Row(y)
		src := m.Pix[int(s.first)*size:]
		weights := rest[:s.count]
		rest = rest[(s.count+1)&^1:]
		if !mixRowsQuickly(dst, src, weights) {
			mixRows(dst, src, weights, sums)
		}
	}
	return out
}

// mixRows makes a row of the first ones in src. It takes sums as zeros, and leaves them so.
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
