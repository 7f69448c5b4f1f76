package normalize

import (
	"bytes"
	"testing"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

func TestEightBytesAreMappedAsEachIsAlone(t *testing.T) {
	everything := mapping{clean: true, spaceOut: true, decompose: ucd.Canonical, drop: ucd.Accent | ucd.Mark, lower: true}
	for _, m := range []mapping{{}, everything} {
		p := newMapper(m, ucd.Load())
		for c := range 256 {
			for place := range 8 {
				in := bytes.Repeat([]byte("z"), 8)
				in[place] = byte(c)
				out := make([]byte, 8)
				taken := p.mapPrintable(out, in)
				isPrintable := c >= ' ' && c <= '~'
				if isPrintable && (taken != 8 || out[place] != p.ascii[c]) || !isPrintable && taken != place {
					t.Fatalf("%q became %q, of which %d bytes were taken", in, out, taken)
				}
			}
		}
	}
}
