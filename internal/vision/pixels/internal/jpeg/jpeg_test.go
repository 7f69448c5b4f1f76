package jpeg

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/jpeg"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// The comparison with libjpeg-turbo is in the package above. These tests hold each kernel to its portable twin.

func noise(random *rand.Rand, size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

func TestTransformEqualsPortable(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 3000 {
		var b block
		var quant [64]int32
		for k := range b { // up to what overflows, which only a corrupt file has
			b[k] = int16(random.Uint32()) >> (i % 16)
			quant[k] = int32(random.IntN(2 << (i / 16 % 16)))
		}
		twin := b
		got := make([]byte, 80)
		want := make([]byte, 80)
		idct(got, 10, &b, &quant)
		idctPortable(want, 10, &twin, &quant)
		if !bytes.Equal(got, want) || b != (block{}) || twin != b {
			t.Fatalf("block %d: got %v, want %v", i, got, want)
		}
	}
}

func TestACEqualsPortable(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for i := range 2000 {
		h, err := newHuffman(standardTables()[1][i%2], false)
		if err != nil {
			t.Fatal(err)
		}
		data := noise(random, 300)
		for at := range i % 3 * 100 { // long codes begin with many ones
			data[at] |= byte(random.Uint32() | random.Uint32())
		}
		var r bitReader
		r.load(bytes.ReplaceAll(data, []byte{0xFF}, []byte{0xFF, 0}))
		for twin := r; !r.bad && !r.exhausted(); {
			var got, want block
			readAC(&r, h, &got)
			readACPortable(&twin, h, &want)
			if got != want || r.bad != twin.bad || r.next != twin.next || r.count != twin.count || r.bits != twin.bits {
				t.Fatalf("stream %d: got %v, want %v", i, got, want)
			}
		}
	}
}

func TestRowsEqualPortable(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for count := 1; count < 70; count++ {
		near := noise(random, count+slack)
		far := noise(random, count+slack)
		got := make([]byte, 2*count+slack)
		want := make([]byte, 2*count)
		upsample(got, near, far, count, 8, 7)
		upsamplePortable(want, near, far, count, 8, 7)
		if !bytes.HasPrefix(got, want) {
			t.Errorf("%d samples: got %v, want %v", count, got, want)
		}
	}
	const count = 1<<16 + 7
	luma := noise(random, count)
	blue := make([]byte, count)
	red := make([]byte, count)
	got := make([]byte, 3*count)
	want := make([]byte, 3*count)
	for i := range count {
		blue[i] = byte(i)
		red[i] = byte(i >> 8)
	}
	toRGB(got, luma, blue, red)
	toRGBPortable(want, luma, blue, red)
	if !bytes.Equal(got, want) {
		t.Error("the colours differ")
	}
}

func sample(t testing.TB) []byte {
	m := image.NewRGBA(image.Rect(0, 0, 40, 24))
	m.Pix = noise(rand.New(rand.NewPCG(4, 4)), len(m.Pix))
	var file bytes.Buffer
	if err := jpeg.Encode(&file, m, nil); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// progressive returns a flat grey file of 8 by 8 with so many scans of each later kind: the first of a band, and refinements.
func progressive(repeats int) []byte {
	scan := func(first, last, bits byte, data string) string {
		return "\xFF\xDA\x00\x08\x01\x01\x00" + string([]byte{first, last, bits}) + data
	}
	return []byte("\xFF\xD8\xFF\xDB\x00\x43\x00" + strings.Repeat("\x01", 64) + "\xFF\xC2\x00\x0B\x08\x00\x08\x00\x08\x01\x01\x11\x00" +
		scan(0, 0, 1, "\x3F") + strings.Repeat(scan(1, 63, 1, "\xAF")+scan(0, 0, 0x10, "\x7F")+scan(1, 63, 0x10, "\xAF"), repeats) +
		"\xFF\xD9")
}

func decode(ctx context.Context, data []byte) ([]byte, error) {
	f, err := Open(data)
	if err != nil || f.Width*f.Height == 0 || f.Width*f.Height > 1<<16 {
		return nil, err
	}
	return f.Decode(ctx)
}

func TestRefusals(t *testing.T) {
	file := sample(t)
	frame := bytes.Index(file, []byte{0xFF, sof0})
	scan := bytes.Index(file, []byte{0xFF, sos})
	with := func(at int, values ...byte) []byte {
		return slices.Replace(slices.Clone(file), at, at+len(values), values...)
	}
	for want, data := range map[string][]byte{
		"arithmetic coding":   with(frame+1, 0xC9),
		"lossless":            with(frame+1, 0xC3),
		"12 bits a sample":    with(frame+4, 12),
		"fractional rate":     with(frame+14, 0x31),
		"frame header":        with(frame+11, 0),
		"table is missing":    with(frame+12, 3),
		"header of a scan":    with(scan+5, 9),
		"Huffman table":       with(scan+6, 0x22),
		"data is corrupt":     with(scan+40, 0xFF, 0, 0xFF, 0, 0xFF, 0, 0xFF, 0, 0xFF, 0),
		"EOF":                 with(scan+40, 0xFF, eoi),
		"no picture":          {0xFF, soi, 0xFF, eoi},
		"more than 100 scans": progressive(34),
	} {
		if _, err := decode(t.Context(), data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if pix, err := decode(t.Context(), progressive(33)); err != nil || !bytes.Equal(pix, bytes.Repeat([]byte{128}, 64)) {
		t.Errorf("100 scans: %v, %v", pix, err)
	}
	left, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := decode(left, file); !errors.Is(err, context.Canceled) {
		t.Errorf("after the caller left: %v", err)
	}
}

func TestEveryCutIsNoticed(t *testing.T) {
	for spare, file := range map[int][]byte{2: sample(t), 0: progressive(1)} { // a sequential file may lack its last marker
		for size := 2; size <= len(file); size++ {
			_, err := decode(t.Context(), file[:size])
			isCut := size < len(file)-spare
			if isCut && !errors.Is(err, io.ErrUnexpectedEOF) || !isCut && err != nil {
				t.Fatalf("%d of %d bytes: %v", size, len(file), err)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sample(f))
	f.Add(progressive(1))
	f.Add(bytes.Replace(sample(f), []byte{0xFF, sos}, []byte{0xFF, dri, 0, 4, 0, 2, 0xFF, sos}, 1))
	f.Fuzz(func(t *testing.T, data []byte) {
		if pix, _ := decode(t.Context(), data); pix != nil {
			if header, _ := Open(data); len(pix) != header.Width*header.Height*header.Channels() {
				t.Errorf("%d bytes for %dx%d", len(pix), header.Width, header.Height)
			}
		}
	})
}
