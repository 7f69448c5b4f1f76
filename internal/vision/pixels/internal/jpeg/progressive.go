package jpeg

import "math/bits"

// partial is a block that more scans will add to.
type partial struct {
	block
	known uint64 // a bit for each coefficient after the first that is not zero, in zigzag order
}

func (b *partial) set(k int, value int32) {
	b.block[zigzag[k]&63] = int16(value)
	b.known |= 1 << (min(k, 63) & 63)
}

// readProgressive adds one scan's share to a block.
func (s *scan) readProgressive(r *bitReader, p *part, b *partial) {
	switch {
	case s.first == 0 && s.refines:
		b.block[0] |= int16(r.take(1) << s.shift)
	case s.first == 0:
		b.block[0] = int16(p.readLevel(r) << s.shift)
	case s.refines:
		s.refineBand(r, p.ac, b)
	case s.empty > 0:
		s.empty--
	default:
		s.readBand(r, p.ac, b)
	}
}

func (s *scan) readBand(r *bitReader, h *huffman, b *partial) {
	for k := s.first; k <= s.last; k++ {
		c, value := r.symbol(h)
		if c.size() == 0 && c.run() != 15 {
			s.empty = 1<<c.run() + int(r.take(uint(c.run()))) - 1
			return
		}
		k += c.run()
		if value != 0 {
			b.set(k, value<<(s.shift&15))
		}
	}
}

func (s *scan) refineBand(r *bitReader, h *huffman, b *partial) {
	k := s.first
	for ; s.empty == 0 && k <= s.last; k++ {
		c, sign := r.symbol(h)
		if c.size() == 0 && c.run() != 15 {
			s.empty = 1<<c.run() + int(r.take(uint(c.run())))
			break
		}
		r.bad = r.bad || c.size() > 1
		k = s.refineUpTo(r, b, k, c.run())
		if sign != 0 {
			b.set(k, sign<<(s.shift&15))
		}
	}
	if s.empty > 0 {
		s.refineUpTo(r, b, k, 64)
		s.empty--
	}
}

// refineUpTo passes so many zeros from k on, and returns the place of the next. Each other coefficient on the way gets one more bit.
func (s *scan) refineUpTo(r *bitReader, b *partial, k, zeros int) int {
	band := ^uint64(0) >> ((63 - s.last) & 63) >> (k & 63) << (k & 63)
	free := band &^ b.known
	if zeros > 15 {
		free = 0
	}
	for ; zeros > 0 && free != 0; zeros-- {
		free &= free - 1
	}
	for todo := b.known & band & (free&-free - 1); todo != 0; todo &= todo - 1 {
		if r.count == 0 {
			r.fill()
		}
		at := &b.block[zigzag[bits.TrailingZeros64(todo)]&63]
		step := int16(r.bits>>63<<(s.shift&15)) &^ *at
		negative := *at >> 15
		*at += (step ^ negative) - negative
		r.bits <<= 1
		r.count--
	}
	return min(bits.TrailingZeros64(free), s.last+1)
}
