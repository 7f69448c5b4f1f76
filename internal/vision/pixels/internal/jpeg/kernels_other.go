//go:build !amd64 || purego

package jpeg

func readDetail(r *bitReader, h *huffman, b *block) { readDetailPortably(r, h, b) }

func idct(dst []byte, stride int, b *block, quant *[64]int32) { idctPortably(dst, stride, b, quant) }

func widen(dst, near, far []byte, count int, left, right uint16) {
	widenPortably(dst, near, far, count, left, right)
}

func toRGB(dst, luma, blue, red []byte) { toRGBPortably(dst, luma, blue, red) }
