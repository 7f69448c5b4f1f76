//go:build !amd64 || purego

package jpeg

func readAC(r *bitReader, h *huffman, b *block) { readACPortable(r, h, b) }

func idct(dst []byte, stride int, b *block, quant *[64]int32) { idctPortable(dst, stride, b, quant) }

func upsample(dst, near, far []byte, count int, left, right uint16) {
	upsamplePortable(dst, near, far, count, left, right)
}

func toRGB(dst, luma, blue, red []byte) { toRGBPortable(dst, luma, blue, red) }
