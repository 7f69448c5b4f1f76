package pixels

import (
	"bytes"
	"encoding/binary"
)

// readOrientation returns the orientation in an EXIF structure, from 1 (upright) to 8. A damaged structure gives 1, as
// it does in other readers.
func readOrientation(exif []byte) int {
	const (
		orientationTag = 0x0112
		typeShort      = 3
		typeLong       = 4
		entrySize      = 12
	)
	exif = bytes.TrimPrefix(exif, []byte("Exif\x00\x00"))
	if len(exif) < 8 {
		return 1
	}
	var order binary.ByteOrder = binary.BigEndian
	if exif[0] == 'I' {
		order = binary.LittleEndian
	}
	start := order.Uint32(exif[4:])
	if uint64(start)+2 > uint64(len(exif)) {
		return 1
	}

	entries := exif[start+2:]
	for range min(int(order.Uint16(exif[start:])), len(entries)/entrySize) {
		var value uint32
		switch order.Uint16(entries[2:]) {
		case typeShort:
			value = uint32(order.Uint16(entries[8:]))
		case typeLong:
			value = order.Uint32(entries[8:])
		}
		if order.Uint16(entries) == orientationTag && value >= 1 && value <= 8 {
			return int(value)
		}
		entries = entries[entrySize:]
	}
	return 1
}

// isTransposed reports whether an orientation stores the rows of an image as columns.
func isTransposed(orientation int) bool { return orientation > 4 }

// upright undoes an orientation, in an image of one or three channels.
func (m Image) upright(orientation int) Image {
	if orientation == 1 {
		return m
	}
	// Where the result's first pixel is in the image, and the steps there to the right and down.
	start := 0
	right := m.Channels
	down := m.Width * m.Channels
	if orientation == 2 || orientation == 3 || orientation >= 7 {
		start = (m.Width - 1) * right
		right = -right
	}
	if orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7 {
		start += (m.Height - 1) * down
		down = -down
	}
	out := New(m.Width, m.Height, m.Channels)
	if isTransposed(orientation) {
		out.Width, out.Height = out.Height, out.Width
		right, down = down, right
	}

	const strip = 64 // columns at a time, so that the rows that they come from stay in the cache
	for left := 0; left < out.Width; left += strip {
		for y := range out.Height {
			dst := out.Row(y)[left*m.Channels : min(left+strip, out.Width)*m.Channels]
			gather(dst, m.Pix, start+y*down+left*right, right, m.Channels)
		}
	}
	return out
}

// gather fills dst with pixels that lie a step apart in src.
func gather(dst, src []byte, from, step, channels int) {
	if channels == 1 {
		for i := range dst {
			dst[i] = src[from+i*step]
		}
		return
	}
	for ; len(dst) >= 3; dst, from = dst[3:], from+step {
		p := src[from : from+3 : from+3]
		dst[0] = p[0]
		dst[1] = p[1]
		dst[2] = p[2]
	}
}
