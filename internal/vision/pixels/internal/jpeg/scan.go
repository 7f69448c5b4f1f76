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
	components  []scanComponent
	first, last int  // the coefficients, in zigzag order
	shift       uint // the lowest of their bits that the scan has
	refines     bool // the scan has only that bit
	eobRun      int  // the blocks to come that have no new coefficient

	restarts     int // the restart markers so far
	sinceRestart int // the MCUs since the last of them
}

// A scanComponent is a component as one scan reads it.
type scanComponent struct {
	*component
	dc, ac       *huffman
	across, down int // its blocks in an MCU of this scan
	previousDC   int32
}

func (f *File) readScanHeader() (*scan, error) {
	body, err := f.nextSegment()
	if err != nil {
		return nil, err
	}
	if len(body) < 6 || len(body) != 4+2*int(body[0]) {
		return nil, errScan
	}
	s := &scan{last: 63}
	count := int(body[0])
	if f.progressive {
		tail := body[len(body)-3:]
		s.first = int(tail[0])
		s.last = int(tail[1])
		s.refines = tail[2]>>4 != 0
		s.shift = uint(tail[2] & 15)
		if !s.isValidProgression(count) {
			return nil, errScan
		}
	}
	for i := range count {
		p, err := f.newScanComponent(s, body[1+2*i], body[2+2*i])
		if err != nil {
			return nil, err
		}
		if count == 1 { // a scan of one component is not interleaved
			p.across = 1
			p.down = 1
		}
		s.components = append(s.components, p)
	}
	return s, nil
}

// isValidProgression reports whether a progressive scan of count components may have the coefficients and bits of s.
func (s *scan) isValidProgression(count int) bool {
	if s.first > s.last || s.last > 63 || s.shift > 13 {
		return false
	}
	if s.first == 0 {
		return s.last == 0 // DC is never mixed with AC
	}
	return count == 1 // AC is never interleaved
}

// newScanComponent reads one entry of a scan's header: a component's id, and the numbers of its Huffman tables.
func (f *File) newScanComponent(s *scan, id, tables byte) (p scanComponent, err error) {
	for i := range f.components { // some encoders give all components one id
		c := &f.components[i]
		if c.id == id && !slices.ContainsFunc(s.components, func(p scanComponent) bool { return p.component == c }) {
			p = scanComponent{component: c, across: c.h, down: c.v}
			break
		}
	}
	if p.component == nil || tables&^0x33 != 0 {
		return p, errScan
	}
	if p.quant == nil {
		p.quant = f.quant[p.quantID]
		if p.quant == nil {
			return p, errors.New("a quantization table is missing")
		}
	}
	if s.first == 0 && !s.refines {
		p.dc, err = f.huffmanTable(dcClass, tables>>4)
	}
	if err == nil && s.last > 0 {
		p.ac, err = f.huffmanTable(acClass, tables&3)
	}
	return p, err
}

// huffmanTable builds the table that a scan names.
func (f *File) huffmanTable(class int, id byte) (*huffman, error) {
	definition := f.huffman[class][id]
	if definition == nil {
		definition = standardTables()[class][id]
	}
	return newHuffman(definition, class == dcClass)
}

func (f *File) readScan(ctx context.Context) error {
	s, err := f.readScanHeader()
	if err != nil {
		return err
	}
	columns := ceilDiv(f.Width, 8*f.hMax)
	rows := ceilDiv(f.Height, 8*f.vMax)
	if len(s.components) == 1 {
		columns = ceilDiv(s.components[0].width, 8)
		rows = ceilDiv(s.components[0].height, 8)
	}

	f.rest = f.bits.load(f.rest)
	var scratch block
	for y := range rows {
		if err := ctx.Err(); err != nil {
			return err
		}
		for x := range columns {
			if f.restartInterval > 0 && s.sinceRestart == f.restartInterval {
				if err := f.restartScan(s); err != nil {
					return err
				}
			}
			s.sinceRestart++
			if !f.readMCU(s, x, y, &scratch) {
				return f.dataError()
			}
		}
	}
	return nil
}

// dataError tells a file that is cut short from one that is corrupt, after an MCU could not be read.
func (f *File) dataError() error {
	if len(f.rest) < 2 {
		return io.ErrUnexpectedEOF
	}
	if f.bits.exhausted() && f.rest[1] == eoi {
		return io.ErrUnexpectedEOF
	}
	return errData
}

// restartScan reads the restart marker that is due, and resets what the scan carries from block to block.
func (f *File) restartScan(s *scan) error {
	switch marker, err := f.nextMarker(); {
	case err != nil || marker == eoi:
		return io.ErrUnexpectedEOF
	case int(marker) != rst0+s.restarts%8:
		return errData
	}
	f.rest = f.bits.load(f.rest)
	s.restarts++
	s.sinceRestart = 0
	s.eobRun = 0
	for i := range s.components {
		s.components[i].previousDC = 0
	}
	return nil
}

// readMCU reads the blocks at one place of the picture, and reports whether they were sound.
func (f *File) readMCU(s *scan, mcuX, mcuY int, scratch *block) bool {
	r := &f.bits
	for i := range s.components {
		p := &s.components[i]
		for y := mcuY * p.down; y < (mcuY+1)*p.down; y++ {
			for x := mcuX * p.across; x < (mcuX+1)*p.across; x++ {
				if f.progressive {
					s.readProgressive(r, p, &p.coefficients[y*p.columns+x])
				} else {
					scratch[0] = int16(p.readDC(r))
					readAC(r, p.ac, scratch)
					idct(p.at(8*x, 8*y), p.stride, scratch, p.quant)
				}
				if r.bad || r.exhausted() {
					return false
				}
			}
		}
	}
	return true
}

// readDC returns a block's DC coefficient, which is coded as the change from the previous block's.
func (p *scanComponent) readDC(r *bitReader) int32 {
	_, change := r.symbol(p.dc)
	p.previousDC += change
	return p.previousDC
}

// readACPortable reads the 63 AC coefficients of a block in a sequential file.
func readACPortable(r *bitReader, h *huffman, b *block) {
	for k := 1; k < 64; k++ {
		c, value := r.symbol(h)
		if c.endsBlock() {
			return
		}
		k += c.run()
		b[zigzag[k]&63] = int16(value)
	}
}
