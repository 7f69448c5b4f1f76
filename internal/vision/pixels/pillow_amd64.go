//go:build !purego

package pixels

import "golang.org/x/sys/cpu"

var hasAVX2 = cpu.X86.HasAVX2

// mixColumnsVector does what mixColumns does to the first rows of an RGB image, and returns how many it has done. The
// assembly reads up to 5 bytes past a row, so the last row is always left.
func mixColumnsVector(out, m Image, t taps) (rows int) {
	if !hasAVX2 || m.Channels != 3 {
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

// mixRowsVector does what mixRows does, and reports whether it could.
func mixRowsVector(dst, src []byte, weights []int32) bool {
	if !hasAVX2 || len(dst) < 32 {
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
