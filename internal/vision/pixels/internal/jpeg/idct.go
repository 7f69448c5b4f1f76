package jpeg

// block is the coefficients of 8 by 8 samples, row by row.
type block [64]int16

// zigzag has the place in a block of each coefficient in a file's order. Corrupt data may run up to 15 past the end.
var zigzag = func() (order [80]byte) {
	k := 0
	for sum := range 15 {
		for i := max(0, sum-7); i <= min(sum, 7); i++ {
			order[k] = byte(8*i + sum - i)
			if sum%2 == 0 {
				order[k] = byte(8*(sum-i) + i)
			}
			k++
		}
	}
	for ; k < len(order); k++ {
		order[k] = 63
	}
	return order
}()

// idctPortable turns a block into samples, and leaves the block zero.
func idctPortable(dst []byte, stride int, b *block, quant *[64]int32) {
	var work [64]int32
	for x := range 8 {
		at := func(y int) int32 { return int32(b[8*y+x]) * quant[8*y+x] }
		work[x], work[8+x], work[16+x], work[24+x], work[32+x], work[40+x], work[48+x], work[56+x] =
			idct8(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), 1<<10)
	}
	for y := range 8 {
		in := work[8*y:][:8]
		out := dst[y*stride:][:8]
		v0, v1, v2, v3, v4, v5, v6, v7 := idct8(
			in[0]>>11, in[1]>>11, in[2]>>11, in[3]>>11, in[4]>>11, in[5]>>11, in[6]>>11, in[7]>>11,
			1<<17+128<<18) // the bias rounds, and centres the samples on 128
		out[0] = clamp(v0 >> 18)
		out[1] = clamp(v1 >> 18)
		out[2] = clamp(v2 >> 18)
		out[3] = clamp(v3 >> 18)
		out[4] = clamp(v4 >> 18)
		out[5] = clamp(v5 >> 18)
		out[6] = clamp(v6 >> 18)
		out[7] = clamp(v7 >> 18)
	}
	*b = block{}
}

// idct8 is the transform of Loeffler, Ligtenberg and Moschytz, with 13 bits of fraction, plus a bias.
func idct8(x0, x1, x2, x3, x4, x5, x6, x7, bias int32) (y0, y1, y2, y3, y4, y5, y6, y7 int32) {
	// The even part.
	sum := (x0+x4)<<13 + bias
	difference := (x0-x4)<<13 + bias
	rotation := (x2 + x6) * 4433
	outer := rotation + x2*6270
	inner := rotation - x6*15137
	e0 := sum + outer
	e1 := difference + inner
	e2 := difference - inner
	e3 := sum - outer

	// The odd part.
	shared := (x1 + x3 + x5 + x7) * 9633
	p17 := (x1 + x7) * -7373
	p35 := (x3 + x5) * -20995
	p37 := shared - (x3+x7)*16069
	p15 := shared - (x1+x5)*3196
	o0 := x1*12299 + p17 + p15
	o1 := x3*25172 + p35 + p37
	o2 := x5*16819 + p35 + p15
	o3 := x7*2446 + p17 + p37
	return e0 + o0, e1 + o1, e2 + o2, e3 + o3, e3 - o3, e2 - o2, e1 - o1, e0 - o0
}

func clamp(v int32) byte { return byte(min(max(v, 0), 255)) }
