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

// Sizes in a WebP file, in bytes.
const (
	chunkHeader  = 8  // a chunk's name and length
	extendedSize = 10 // the fields of a VP8X chunk
	frameSize    = 16 // the fields that begin an ANMF chunk
)

var chunkNames = []string{"VP8X", "ANMF", "ALPH", "VP8 ", "VP8L", "EXIF"}

// findChunks returns the first chunk of each of chunkNames, with its header.
func findChunks(data []byte) (map[string][]byte, error) {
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
	found, err := findChunks(data[12:end])
	if err != nil {
		return source{}, err
	}
	config, err := webp.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return source{}, err
	}
	src := standardSource(data, config, 12, webp.Decode)
	if found["EXIF"] != nil {
		src.exif = found["EXIF"][chunkHeader:]
	}
	if len(found["VP8X"]) == chunkHeader+extendedSize {
		src.decode = func(ctx context.Context) (Image, error) { return decodeFrame(ctx, found, config) }
	}
	return src, nil
}

// decodeFrame reads an extended file. x/image reads no animation, and no file that promises alpha and has none, so it is
// given the first frame as a file of its own.
func decodeFrame(ctx context.Context, found map[string][]byte, canvas image.Config) (_ Image, err error) {
	header := slices.Clone(found["VP8X"])
	whole := image.Rect(0, 0, canvas.Width, canvas.Height)
	var corner image.Point
	if frame := found["ANMF"]; len(frame) >= chunkHeader+frameSize {
		frame = frame[chunkHeader:]
		corner = image.Pt(2*uint24(frame), 2*uint24(frame[3:]))
		bounds := image.Rect(0, 0, uint24(frame[6:])+1, uint24(frame[9:])+1).Add(corner)
		if !bounds.In(whole) {
			return Image{}, errors.New("its first frame lies outside it")
		}
		copy(header[chunkHeader+4:], frame[6:12]) // the frame's size stands in for the canvas's
		found, err = findChunks(frame[frameSize:])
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

	decoded, err := webp.Decode(contextReader{ctx, bytes.NewReader(file)})
	if err != nil {
		return Image{}, err
	}
	m, err := fromStandard(decoded)
	if err != nil {
		return Image{}, err
	}
	return m.copyRegion(whole.Sub(corner), color.RGBA{}), nil
}

// fromVP8 converts a lossy picture as libwebp does. image.YCbCr would take it for JPEG's, whose range is wider, and
// would repeat each sample of colour where this mixes the four nearest. alpha may be nil.
func fromVP8(picture *image.YCbCr, alpha []byte) Image {
	m := New(picture.Rect.Dx(), picture.Rect.Dy(), 4)
	// Colour has half the resolution, so pixel i lies in sample i/2, and nearer to one of its neighbours.
	secondNearest := func(i, size int) int { return min(max(i/2-1+i%2*2, 0), (size-1)/2) }
	for y := range m.Height {
		nearRow := y / 2 * picture.CStride
		farRow := secondNearest(y, m.Height) * picture.CStride
		for x, value := range picture.Y[y*picture.YStride:][:m.Width] {
			nearX := x / 2
			farX := secondNearest(x, m.Width)
			mix := func(c []byte) int32 {
				return (9*int32(c[nearRow+nearX]) + 3*int32(c[nearRow+farX]) +
					3*int32(c[farRow+nearX]) + int32(c[farRow+farX]) + 8) >> 4
			}
			luminance := int32(value) * 19077 >> 8
			u := mix(picture.Cb)
			v := mix(picture.Cr)
			i := y*m.Width + x
			out := m.Pix[4*i:][:4]
			out[0] = clamp((luminance + v*26149>>8 - 14234) >> 6)
			out[1] = clamp((luminance - u*6419>>8 - v*13320>>8 + 8708) >> 6)
			out[2] = clamp((luminance + u*33050>>8 - 17685) >> 6)
			out[3] = 255
			if alpha != nil {
				out[3] = alpha[i]
			}
		}
	}
	return m
}
