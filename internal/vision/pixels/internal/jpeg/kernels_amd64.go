//go:build !purego

package jpeg

import "golang.org/x/sys/cpu"

// Each function here gives what its portable twin gives. It checks the bounds, since the assembly does not.

var vector = cpu.X86.HasAVX2 && cpu.X86.HasBMI2

func readDetail(r *bitReader, h *huffman, b *block) {
	if !vector {
		readDetailPortably(r, h, b)
		return
	}
	_ = r.data[r.next+63*4+8] // a coefficient takes at most 31 bits
	readDetailBMI2(r, h, b)
}

func idct(dst []byte, stride int, b *block, quant *[64]int32) {
	if !vector {
		idctPortably(dst, stride, b, quant)
		return
	}
	_ = dst[7*stride+7]
	idctAVX2(&dst[0], stride, b, quant)
}

func widen(dst, near, far []byte, count int, left, right uint16) {
	if !vector {
		widenPortably(dst, near, far, count, left, right)
		return
	}
	count = (count + 15) &^ 15 // planes and buffers have the slack
	_ = dst[2*count-1]
	_ = near[count+1]
	_ = far[count+1]
	widenAVX2(&dst[0], &near[0], &far[0], count, left, right)
}

func toRGB(dst, luma, blue, red []byte) {
	count := len(luma) &^ 15
	if !vector || count == 0 {
		toRGBPortably(dst, luma, blue, red)
		return
	}
	_ = dst[3*count-1]
	_ = blue[count-1]
	_ = red[count-1]
	toRGBAVX2(&dst[0], &luma[0], &blue[0], &red[0], count)
	toRGBPortably(dst[3*count:], luma[count:], blue[count:], red[count:])
}

//go:noescape
func readDetailBMI2(r *bitReader, h *huffman, b *block)

//go:noescape
func idctAVX2(dst *byte, stride int, b *block, quant *[64]int32)

//go:noescape
func widenAVX2(dst, near, far *byte, count int, left, right uint16)

//go:noescape
func toRGBAVX2(dst, luma, blue, red *byte, count int)
