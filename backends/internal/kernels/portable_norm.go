package kernels

// normalize sets one row to (x - mean) / √(variance + epsilon) × scale + shift.
// The mean is the row's sum times meanShare, and the variance the sum of the squares about it times squareShare.
func normalize(out, x, scale, shift []float32, width int, meanShare, squareShare, epsilon float32) {
	x = x[:width]
	mean := float32(meanShare * sumRow(x, func(sum, value float32) float32 { return sum + value }))
	squares := sumRow(x, func(sum, value float32) float32 { return fma(mean-value, mean-value, sum) })
	factor := 1 / sqrt(float32(squares*squareShare)+epsilon)
	for i, value := range x {
		out[i] = fma((value-mean)*factor, scale[i], shift[i])
	}
}

// sumRow sums in 32 lanes, and what is left over in the first 8. It then adds the lanes by halves.
func sumRow(x []float32, add func(sum, value float32) float32) float32 {
	var sums [32]float32
	whole := len(x) / len(sums) * len(sums)
	for i, value := range x {
		lane := i % len(sums)
		if i >= whole {
			lane = i % 8
		}
		sums[lane] = add(sums[lane], value)
	}
	return addByHalves(sums[:])
}
