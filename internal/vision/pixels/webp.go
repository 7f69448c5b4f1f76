package pixels

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"io"
	"slices"

	"golang.org/x/image/webp"
)

// The sizes of a chunk's header, and of the fields that begin the chunks VP8X and ANMF.
const chunkHeader, extendedSize, frameSize = 8, 10, 16

var chunkNames = []string{"VP8X", "ANMF", "ALPH", "VP8 ", "VP8L", "EXIF"}

// chunks returns, whole, the first chunk of each of those names.
func chunks(data []byte) (map[string][]byte, error) {
	found := map[string][]byte{}
	for len(data) >= chunkHeader {
		size := chunkHeader + uint64(binary.LittleEndian.Uint32(data[4:]))
		if size > uint64(len(data)) {
			return nil, io.ErrUnexpectedEOF
		}
		if name := string(data[:4]); slices.Contains(chunkNames, name) && found[name] == nil {
			found[name] = data[:size]
		}
		data = data[min(size+size%2, uint64(len(data))):]
	}
	return found, nil
}

func uint24(b []byte) int { return int(b[0]) | int(b[1])<<8 | int(b[2])<<16 }

func openWebP(data []byte) (source, error) {
	end := chunkHeader + uint64(binary.LittleEndian.Uint32(data[4:]))
	if end > uint64(len(data)) || end < 12 {
		return source{}, io.ErrUnexpectedEOF
	}
	found, err := chunks(data[12:end])
	if err != nil {
		return source{}, err
	}
	config, err := webp.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return source{}, err
	}
	s := standardSource(data, config, 12, webp.Decode)
	if found["EXIF"] != nil {
		s.exif = found["EXIF"][chunkHeader:]
	}
	if len(found["VP8X"]) == chunkHeader+extendedSize {
		s.decode = func(context.Context) (Image, error) { return decodeFrame(found, config) }
	}
	return s, nil
}

// decodeFrame reads an extended file. x/image reads no animation, and no file that promises alpha and has none, so it is
// given the first frame as a file of its own.
func decodeFrame(found map[string][]byte, canvas image.Config) (_ Image, err error) {
	header := slices.Clone(found["VP8X"])
	whole := image.Rect(0, 0, canvas.Width, canvas.Height)
	var corner image.Point
	if frame := found["ANMF"]; len(frame) >= chunkHeader+frameSize {
		frame = frame[chunkHeader:]
		corner = image.Pt(2*uint24(frame), 2*uint24(frame[3:]))
		if !image.Rect(0, 0, uint24(frame[6:])+1, uint24(frame[9:])+1).Add(corner).In(whole) {
			return Image{}, errors.New("its first frame lies outside it")
		}
		copy(header[chunkHeader+4:], frame[6:12])
		found, err = chunks(frame[frameSize:])
		if err != nil {
			return Image{}, err
		}
	}
	const hasAlpha = 1 << 4
	header[chunkHeader] = 0
	if found["ALPH"] != nil {
		header[chunkHeader] = hasAlpha
	}
	file := []byte("RIFFsizeWEBP")
	for _, chunk := range [][]byte{header, found["ALPH"], found["VP8 "], found["VP8L"]} {
		file = append(append(file, chunk...), make([]byte, len(chunk)%2)...)
	}
	binary.LittleEndian.PutUint32(file[4:], uint32(len(file)-chunkHeader))
	decoded, err := webp.Decode(bytes.NewReader(file))
	if err != nil {
		return Image{}, err
	}
	m, err := fromStandard(decoded)
	if err != nil {
		return Image{}, err
	}
	return m.window(whole.Sub(corner), color.RGBA{}), nil
}

// fromVP8 converts a lossy picture as libwebp does. image.YCbCr would take it for JPEG's, whose range is wider, and
// would repeat each sample of colour where this mixes the four nearest. alpha may be nil.
func fromVP8(p *image.YCbCr, alpha []byte) Image {
	m := New(p.Rect.Dx(), p.Rect.Dy(), 4)
	other := func(i, size int) int { return min(max(i/2-1+i%2*2, 0), (size-1)/2) }
	for y := range m.Height {
		near := y / 2 * p.CStride
		far := other(y, m.Height) * p.CStride
		for x, value := range p.Y[y*p.YStride:][:m.Width] {
			here := x / 2
			there := other(x, m.Width)
			mix := func(c []byte) int32 {
				return (9*int32(c[near+here]) + 3*int32(c[near+there]) + 3*int32(c[far+here]) + int32(c[far+there]) + 8) >> 4
			}
			light := int32(value) * 19077 >> 8
			u := mix(p.Cb)
			v := mix(p.Cr)
			i := y*m.Width + x
			out := m.Pix[4*i:][:4]
			out[0] = clamp((light + v*26149>>8 - 14234) >> 6)
			out[1] = clamp((light - u*6419>>8 - v*13320>>8 + 8708) >> 6)
			out[2] = clamp((light + u*33050>>8 - 17685) >> 6)
			out[3] = 255
			if alpha != nil {
				out[3] = alpha[i]
			}
		}
	}
	return m
}
