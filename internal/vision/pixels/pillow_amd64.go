//go:build !purego

package pixels

import "golang.org/x/sys/cpu"

var vector = cpu.X86.HasAVX2

// mixColumnsQuickly does what mixColumns does to the first rows of an RGB image, and returns how many those are.
// It reads up to 5 bytes past a row, so it leaves the last.
func mixColumnsQuickly(out, m Image, t taps) (rows int) {
	if !vector || m.Channels != 3 {
		return 0
	}
	from := 3 * m.Width
	to := 3 * out.Width
	for ; (rows+4)*from+5 <= len(m.Pix); rows += 4 {
		_ = out.Pix[(rows+4)*to-1]
		mixColumnsAVX2(&out.Pix[rows*to], to, &m.Pix[rows*from], from, &t.spans[0], len(t.spans), &t.weights[0])
	}
	return rows
}

// mixRowsQuickly does what mixRows does, and reports whether it could.
func mixRowsQuickly(dst, src []byte, weights []int32) bool {
	if !vector || len(dst) < 32 {
		return false
	}
	_ = src[len(weights)*len(dst)-1]
	mixRowsAVX2(&dst[0], &src[0], len(dst), &weights[0], len(weights))
	return true
}

//go:noescape
func mixColumnsAVX2(dst *byte, dstStride int, src *byte, srcStride int, spans *span, count int, weights *int32)

//go:noescape
func mixRowsAVX2(dst, src *byte, size int, weights *int32, count int)
