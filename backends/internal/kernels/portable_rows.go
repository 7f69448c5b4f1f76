package kernels

// dotRows sets out to the product of x with each of some rows. It sums in 8 lanes, and adds those by halves.
// ahead is as large as rows, and is read next, so a kernel may start to fetch it.
func dotRows(out, x, rows, _ []float32, count, width int) {
	for row := range count {
		var sums [8]float32
		for i, value := range rows[row*width:][:width] {
			sums[i%8] = fma(value, x[i], sums[i%8])
		}
		out[row] = addByHalves(sums[:])
	}
}

// mixRows sets out to the sum of some rows, each times its weight, and then times scale.
func mixRows(out, weights, rows []float32, count, width int, scale float32) {
	for i := range width {
		var sum float32
		for row, weight := range weights[:count] {
			sum = fma(weight, rows[row*width+i], sum)
		}
		out[i] = sum * scale
	}
}

// runsAtMost returns how many runs of panelWidth numbers come before the first that has one above a limit, or a NaN.
func runsAtMost(x []float32, runs int, limit float32) int {
	for i, value := range x[:runs*panelWidth] {
		if !(value <= limit) {
			return i / panelWidth
		}
	}
	return runs
}

// addByHalves adds the second half of some lanes to the first, until one is left. It writes over them.
func addByHalves(lanes []float32) float32 {
	for half := len(lanes) / 2; half > 0; half /= 2 {
		for lane := range half {
			lanes[lane] += lanes[half+lane]
		}
	}
	return lanes[0]
}
