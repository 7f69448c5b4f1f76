package jpeg

import "math/bits"

// progressiveBlock is a block that more scans will add to.
type progressiveBlock struct {
	block
	nonzero uint64 // a bit for each coefficient after the first that is not zero, in zigzag order
}

func (b *progressiveBlock) set(k int, value int32) {
	b.block[zigzag[k]&63] = int16(value)
	b.nonzero |= 1 << (min(k, 63) & 63)
}

// readProgressive adds one scan's share to a block.
func (s *scan) readProgressive(r *bitReader, p *scanComponent, b *progressiveBlock) {
	switch {
	case s.first == 0 && s.refines:
		b.block[0] |= int16(r.readBits(1) << s.shift)
	case s.first == 0:
		b.block[0] = int16(p.readDC(r) << s.shift)
	case s.refines:
		s.refineBand(r, p.ac, b)
	case s.eobRun > 0:
		s.eobRun--
	default:
		s.readBand(r, p.ac, b)
	}
}

// readBand reads the first bits of some AC coefficients of a block.
func (s *scan) readBand(r *bitReader, h *huffman, b *progressiveBlock) {
	for k := s.first; k <= s.last; k++ {
		c, value := r.symbol(h)
		if c.endsBlock() {
			s.eobRun = 1<<c.run() + int(r.readBits(uint(c.run()))) - 1
			return
		}
		k += c.run()
		if value != 0 {
			b.set(k, value<<(s.shift&15))
		}
	}
}

// refineBand reads one more bit of some AC coefficients of a block.
func (s *scan) refineBand(r *bitReader, h *huffman, b *progressiveBlock) {
	k := s.first
	for ; s.eobRun == 0 && k <= s.last; k++ {
		c, sign := r.symbol(h)
		if c.endsBlock() {
			s.eobRun = 1<<c.run() + int(r.readBits(uint(c.run())))
			break
		}
		r.bad = r.bad || c.size() > 1
		k = s.refineUpTo(r, b, k, c.run())
		if sign != 0 {
			b.set(k, sign<<(s.shift&15))
		}
	}
	if s.eobRun > 0 {
		s.refineUpTo(r, b, k, 64)
		s.eobRun--
	}
}

// refineUpTo skips the given number of zero coefficients from k on, and returns the place of the next zero. Each
// nonzero coefficient on the way gets one more bit.
func (s *scan) refineUpTo(r *bitReader, b *progressiveBlock, k, zeros int) int {
	// Each of these masks has a bit for each coefficient, in zigzag order.
	band := ^uint64(0) >> ((63 - s.last) & 63) >> (k & 63) << (k & 63)
	zeroBits := band &^ b.nonzero
	if zeros > 15 {
		zeroBits = 0
	}
	for ; zeros > 0 && zeroBits != 0; zeros-- {
		zeroBits &= zeroBits - 1
	}
	for pending := b.nonzero & band & (zeroBits&-zeroBits - 1); pending != 0; pending &= pending - 1 {
		if r.count == 0 {
			r.fill()
		}
		// A set bit moves the coefficient away from zero, without a branch.
		at := &b.block[zigzag[bits.TrailingZeros64(pending)]&63]
		step := int16(r.bits>>63<<(s.shift&15)) &^ *at
		negative := *at >> 15
		*at += (step ^ negative) - negative
		r.bits <<= 1
		r.count--
	}
	return min(bits.TrailingZeros64(zeroBits), s.last+1)
}
