package kernels

// A Norm is a LayerNorm, or an RMSNorm.
type Norm struct {
	// Scale and Shift have a number for each element of a row. Shift may be nil.
	Scale, Shift []float32
	Epsilon      float32
	// RMS leaves a row's mean in it.
	RMS bool
}

// normCost is about how many products take as long as normalizing one number.
const normCost = 32

// Norm normalizes each row of x.
func (set *InstructionSet) Norm(n Norm, out, x []float32, threads Threads) {
	width := len(n.Scale)
	kernel := set.normalize
	if width%8 != 0 {
		kernel = normalize
	}
	if n.Shift == nil {
		n.Shift = make([]float32, width)
	}
	squareShare := 1 / float32(width)
	meanShare := squareShare
	if n.RMS {
		meanShare = 0
	}

	parts := threads.worth(normCost * len(x))
	threads.each(parts, parts, func(part int) {
		from, to := share(part, parts, len(x)/width)
		for at := from * width; at < to*width; at += width {
			kernel(out[at:at+width], x[at:at+width], n.Scale, n.Shift[:width], width, meanShare, squareShare, n.Epsilon)
		}
	})
}
