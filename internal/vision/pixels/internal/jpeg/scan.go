package jpeg

import (
	"context"
	"errors"
	"io"
	"slices"
)

var (
	errScan = errors.New("the header of a scan is malformed")
	errData = errors.New("its compressed data is corrupt")
)

// scan is one pass over some components, and in a progressive file over some bits of some coefficients.
type scan struct {
	parts       []part
	first, last int  // the coefficients, in zigzag order
	shift       uint // the lowest of their bits that it has
	refines     bool // it has only that bit
	empty       int  // the blocks to come that have no new coefficient
}

type part struct {
	*component
	dc, ac        *huffman
	across, down  int // its blocks in a unit of this scan
	previousLevel int32
}

func (f *File) readScanHeader() (*scan, error) {
	body, err := f.segment()
	if err != nil {
		return nil, err
	}
	if len(body) < 6 || len(body) != 4+2*int(body[0]) {
		return nil, errScan
	}
	s := &scan{last: 63}
	if tail := body[len(body)-3:]; f.progressive {
		s.first = int(tail[0])
		s.last = int(tail[1])
		s.refines = tail[2]>>4 != 0
		s.shift = uint(tail[2] & 15)
		if s.first > s.last || s.last > 63 || s.shift > 13 || s.first == 0 && s.last > 0 || s.first > 0 && body[0] > 1 {
			return nil, errScan
		}
	}
	for i := range int(body[0]) {
		p, err := f.newPart(s, body[1+2*i], body[2+2*i])
		if err != nil {
			return nil, err
		}
		if body[0] == 1 {
			p.across = 1
			p.down = 1
		}
		s.parts = append(s.parts, p)
	}
	return s, nil
}

func (f *File) newPart(s *scan, id, tables byte) (p part, err error) {
	for i := range f.components { // some encoders give them all one id
		c := &f.components[i]
		if c.id == id && !slices.ContainsFunc(s.parts, func(p part) bool { return p.component == c }) {
			p = part{component: c, across: c.h, down: c.v}
			break
		}
	}
	if p.component == nil || tables&^0x33 != 0 {
		return p, errScan
	}
	if p.quant == nil {
		p.quant = f.quant[p.table]
		if p.quant == nil {
			return p, errors.New("a quantization table is missing")
		}
	}
	if s.first == 0 && !s.refines {
		p.dc, err = f.table(0, tables>>4)
	}
	if err == nil && s.last > 0 {
		p.ac, err = f.table(1, tables&3)
	}
	return p, err
}

func (f *File) table(class int, id byte) (*huffman, error) {
	definition := f.huffman[class][id]
	if definition == nil {
		definition = usualTables()[class][id]
	}
	return newHuffman(definition, class == 0)
}

func (f *File) readScan(ctx context.Context) error {
	s, err := f.readScanHeader()
	if err != nil {
		return err
	}
	columns := ceil(f.Width, 8*f.hMax)
	rows := ceil(f.Height, 8*f.vMax)
	if len(s.parts) == 1 {
		columns = ceil(s.parts[0].width, 8)
		rows = ceil(s.parts[0].height, 8)
	}
	f.rest = f.bits.load(f.rest)
	var scratch block
	restarts := 0
	units := 0
	for y := range rows {
		if err := ctx.Err(); err != nil {
			return err
		}
		for x := range columns {
			units++
			if f.restart > 0 && units > f.restart {
				if err := f.restartScan(s, restarts); err != nil {
					return err
				}
				restarts = restarts + 1
				units = 1
			}
			if !f.readUnit(s, x, y, &scratch) {
				if len(f.rest) < 2 || f.bits.spent() && f.rest[1] == eoi {
					return io.ErrUnexpectedEOF
				}
				return errData
			}
		}
	}
	return nil
}

func (f *File) restartScan(s *scan, earlier int) error {
	switch marker, err := f.marker(); {
	case err != nil || marker == eoi:
		return io.ErrUnexpectedEOF
	case int(marker) != rst0+earlier%8:
		return errData
	}
	f.rest = f.bits.load(f.rest)
	s.empty = 0
	for i := range s.parts {
		s.parts[i].previousLevel = 0
	}
	return nil
}

// readUnit reads the blocks at one place of the picture, and reports whether they were sound.
func (f *File) readUnit(s *scan, unitX, unitY int, scratch *block) bool {
	r := &f.bits
	for i := range s.parts {
		p := &s.parts[i]
		for y := unitY * p.down; y < (unitY+1)*p.down; y++ {
			for x := unitX * p.across; x < (unitX+1)*p.across; x++ {
				if f.progressive {
					s.readProgressive(r, p, &p.coefficients[y*p.columns+x])
				} else {
					scratch[0] = int16(p.readLevel(r))
					readDetail(r, p.ac, scratch)
					idct(p.at(8*x, 8*y), p.stride, scratch, p.quant)
				}
				if r.bad || r.spent() {
					return false
				}
			}
		}
	}
	return true
}

// readLevel returns a block's first coefficient.
func (p *part) readLevel(r *bitReader) int32 {
	_, change := r.symbol(p.dc)
	p.previousLevel += change
	return p.previousLevel
}

// readDetailPortably reads the other 63 coefficients of a block in a sequential file.
func readDetailPortably(r *bitReader, h *huffman, b *block) {
	for k := 1; k < 64; k++ {
		c, value := r.symbol(h)
		if c.size() == 0 && c.run() != 15 {
			return
		}
		k += c.run()
		b[zigzag[k]&63] = int16(value)
	}
}
