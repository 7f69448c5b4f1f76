package pixels

import "image/color"

// luma weighs a colour by ITU-R 601, and rounds as Pillow does.
func luma(r, g, b byte) byte {
	return byte((19595*uint32(r) + 38470*uint32(g) + 7471*uint32(b) + 1<<15) >> 16)
}

// div255 divides by 255 and rounds, for x up to 255*255.
func div255(x uint32) byte {
	x += 128
	return byte((x + x>>8) >> 8)
}

// Gray returns one channel of luma, from RGB. Alpha is dropped.
func (m Image) Gray() Image {
	if m.Channels == 1 {
		return m
	}
	out := New(m.Width, m.Height, 1)
	for i := range out.Pix {
		p := m.Pix[i*m.Channels:][:3]
		out.Pix[i] = luma(p[0], p[1], p[2])
	}
	return out
}

// RGB returns three channels: grey is repeated, and alpha is dropped.
func (m Image) RGB() Image {
	if m.Channels == 3 {
		return m
	}
	out := New(m.Width, m.Height, 3)
	for i := range m.Width * m.Height {
		to := out.Pix[3*i:][:3]
		if m.Channels == 1 {
			to[0] = m.Pix[i]
			to[1] = m.Pix[i]
			to[2] = m.Pix[i]
		} else {
			p := m.Pix[4*i:][:3]
			to[0] = p[0]
			to[1] = p[1]
			to[2] = p[2]
		}
	}
	return out
}

// SwapRB turns RGB into BGR, or back. Grey stays as it is.
func (m Image) SwapRB() Image {
	if m.Channels == 1 {
		return m
	}
	out := m.Clone()
	out.swapRB()
	return out
}

func (m Image) swapRB() {
	for i := 0; i < len(m.Pix); i += m.Channels {
		m.Pix[i], m.Pix[i+2] = m.Pix[i+2], m.Pix[i]
	}
}

// blendOver blends an image that has alpha onto a colour.
func (m Image) blendOver(back color.RGBA) Image {
	out := New(m.Width, m.Height, 3)
	for i := range m.Width * m.Height {
		p := m.Pix[4*i:][:4]
		alpha := uint32(p[3])
		for c, under := range [3]byte{back.R, back.G, back.B} {
			out.Pix[3*i+c] = div255(uint32(p[c])*alpha + uint32(under)*(255-alpha))
		}
	}
	return out
}
