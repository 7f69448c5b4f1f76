//go:build !purego

package jpeg

import "golang.org/x/sys/cpu"

// Each function here gives what its portable twin gives. Each checks the bounds, since the assembly does not.

var hasAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasBMI2

func readAC(r *bitReader, h *huffman, b *block) {
	if !hasAVX2 {
		readACPortable(r, h, b)
		return
	}
	_ = r.data[r.next+63*4+8] // a coefficient takes at most 31 bits
	readACBMI2(r, h, b)
}

func idct(dst []byte, stride int, b *block, quant *[64]int32) {
	if !hasAVX2 {
		idctPortable(dst, stride, b, quant)
		return
	}
	_ = dst[7*stride+7]
	idctAVX2(&dst[0], stride, b, quant)
}

func upsample(dst, near, far []byte, count int, left, right uint16) {
	if !hasAVX2 {
		upsamplePortable(dst, near, far, count, left, right)
		return
	}
	count = (count + 15) &^ 15 // planes and buffers have the slack
	_ = dst[2*count-1]
	_ = near[count+1]
	_ = far[count+1]
	upsampleAVX2(&dst[0], &near[0], &far[0], count, left, right)
}

func toRGB(dst, luma, blue, red []byte) {
	count := len(luma) &^ 15
	if !hasAVX2 || count == 0 {
		toRGBPortable(dst, luma, blue, red)
		return
	}
	_ = dst[3*count-1]
	_ = blue[count-1]
	_ = red[count-1]
	toRGBAVX2(&dst[0], &luma[0], &blue[0], &red[0], count)
	toRGBPortable(dst[3*count:], luma[count:], blue[count:], red[count:])
}

//go:noescape
func readACBMI2(r *bitReader, h *huffman, b *block)

//go:noescape
func idctAVX2(dst *byte, stride int, b *block, quant *[64]int32)

//go:noescape
func upsampleAVX2(dst, near, far *byte, count int, left, right uint16)

//go:noescape
func toRGBAVX2(dst, luma, blue, red *byte, count int)
