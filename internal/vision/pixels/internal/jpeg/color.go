package jpeg

// pixels brings the planes to full size, and joins them as grey or RGB.
func (f *File) pixels() []byte {
	size := f.Width * f.Channels()
	out := make([]byte, size*f.Height)
	convert := f.colorConverter()
	var buffers, rows [4][]byte
	for i := range f.components {
		c := &f.components[i]
		buffers[i] = make([]byte, f.Width+slack)
		// Upsampling reads one sample past each end of a row, so the edges are repeated.
		for y := range c.height {
			row := c.plane[margin+y*c.stride-1:]
			row[0] = row[1]
			row[c.width+1] = row[c.width]
		}
	}
	for y := range f.Height {
		for i := range f.components {
			rows[i] = f.fullRow(&f.components[i], y, buffers[i])[:f.Width]
		}
		convert(out[y*size:][:size], &rows)
	}
	return out
}

// fullRow returns one row of a component at full size. A halved axis is filled in from the two nearest samples, at 3 to 1.
func (f *File) fullRow(c *component, y int, buffer []byte) []byte {
	across := f.hMax / c.h
	down := f.vMax / c.v
	near := y / down
	far := min(max(y/2-1+y%2*2, 0), c.height-1)
	before := c.plane[margin-1:] // the plane, from one sample early
	switch {
	case across == 2 && down == 1 && c.width > 2:
		upsample(buffer, before[near*c.stride:], before[near*c.stride:], c.width, 4, 8)
	case across == 2 && down == 2 && c.width > 2:
		upsample(buffer, before[near*c.stride:], before[far*c.stride:], c.width, 8, 7)
	case across == 1 && down == 2:
		other := c.at(0, far)
		for x, sample := range c.at(0, near)[:c.width] {
			buffer[x] = byte((3*int(sample) + int(other[x]) + 1 + y%2) >> 2)
		}
	case across == 1:
		return c.at(0, near)
	default:
		for x, sample := range c.at(0, near)[:c.width] {
			for i := range across {
				buffer[x*across+i] = sample
			}
		}
	}
	return buffer
}

// upsamplePortable makes two samples of each of count, in rows that begin one sample early and end one late.
// The biases round the left and the right one. They differ, so that the rounding errors cancel.
func upsamplePortable(dst, near, far []byte, count int, left, right uint16) {
	mix := func(x int) uint16 { return 3*uint16(near[x]) + uint16(far[x]) }
	before := mix(0)
	here := mix(1)
	for x := range count {
		after := mix(x + 2)
		dst[2*x] = byte((3*here + before + left) >> 4)
		dst[2*x+1] = byte((3*here + after + right) >> 4)
		before = here
		here = after
	}
}

// colorConverter returns the function that turns a row of each component into a row of pixels.
func (f *File) colorConverter() func(dst []byte, rows *[4][]byte) {
	switch {
	case len(f.components) == 1:
		return func(dst []byte, rows *[4][]byte) { copy(dst, rows[0]) }
	case len(f.components) == 4 && f.adobeTransform > 0: // YCCK
		return func(dst []byte, rows *[4][]byte) {
			toRGB(dst, rows[0], rows[1], rows[2])
			cmykToRGB(dst, 0, rows[3])
		}
	case len(f.components) == 4: // CMYK
		return func(dst []byte, rows *[4][]byte) {
			interleave(dst, rows)
			cmykToRGB(dst, 0xFF, rows[3])
		}
	case f.isRGB():
		return interleave
	default: // YCbCr
		return func(dst []byte, rows *[4][]byte) { toRGB(dst, rows[0], rows[1], rows[2]) }
	}
}

// isRGB reports whether three components are red, green and blue, and not YCbCr.
func (f *File) isRGB() bool {
	if f.jfif {
		return false
	}
	if f.adobeTransform >= 0 {
		return f.adobeTransform == 0
	}
	return f.components[0].id == 'R' && f.components[1].id == 'G' && f.components[2].id == 'B'
}

func interleave(dst []byte, rows *[4][]byte) {
	for x := range rows[0] {
		dst[3*x] = rows[0][x]
		dst[3*x+1] = rows[1][x]
		dst[3*x+2] = rows[2][x]
	}
}

// cmykToRGB turns cyan, magenta and yellow into RGB in place, as Pillow does. Each ink is first XORed with flip. light
// is the black channel, which files hold inverted.
func cmykToRGB(inks []byte, flip byte, light []byte) {
	for i, ink := range inks {
		product := uint32(ink^flip)*uint32(light[i/3]) + 128
		inks[i] = light[i/3] - byte((product+product>>8)>>8)
	}
}

// toRGBPortable converts a row from YCbCr, with 16 bits of fraction.
func toRGBPortable(dst, luma, blue, red []byte) {
	blue = blue[:len(luma)]
	red = red[:len(luma)]
	for x := range luma {
		y := int32(luma[x])<<16 + 1<<15
		cb := int32(blue[x]) - 128
		cr := int32(red[x]) - 128
		out := dst[3*x:][:3]
		out[0] = clamp((y + 91881*cr) >> 16)
		out[1] = clamp((y - 22554*cb - 46802*cr) >> 16)
		out[2] = clamp((y + 116130*cb) >> 16)
	}
}
