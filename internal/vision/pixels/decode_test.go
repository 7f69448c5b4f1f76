package pixels

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"image/gif"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/image/bmp"

	"github.com/tutti-gateway/tutti/dag"
)

func noise(width, height, channels int) Image {
	m := New(width, height, channels)
	_, _ = rand.NewChaCha8([32]byte{byte(width), byte(height)}).Read(m.Pix)
	return m
}

// samples returns a small file of each format.
func samples(t testing.TB) map[string][]byte {
	m := noise(20, 12, 3)
	var asGIF, asBMP bytes.Buffer
	asPNG, err := m.PNG()
	asJPEG, err2 := m.JPEG(80)
	for _, err := range []error{err, err2, gif.Encode(&asGIF, m.toStandard(), &gif.Options{NumColors: 8}),
		bmp.Encode(&asBMP, m.toStandard())} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return map[string][]byte{
		"png": asPNG, "jpeg": asJPEG, "gif": asGIF.Bytes(), "bmp": asBMP.Bytes(),
		"webp": riff("VP8L\x08\x00\x00\x00" + clearPixel),
	}
}

const clearPixel = "\x2F\x00\x00\x00\x10\x88\x88\x08"

func riff(chunks string) []byte {
	return append(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(4+len(chunks))), "WEBP"+chunks...)
}

func patched(data []byte, at int, text string) []byte {
	return slices.Replace(slices.Clone(data), at, at+len(text), []byte(text)...)
}

func refused(t *testing.T, data []byte, o Options, want string) {
	t.Helper()
	_, err := Decode(t.Context(), data, o)
	expectError(t, err, want)
	if dag.CodeOf(err) != dag.Invalid {
		t.Errorf("%v has the code %v", err, dag.CodeOf(err))
	}
}

func TestWhatIsNoImageIsNamed(t *testing.T) {
	files := samples(t)
	asLatin1 := ""
	for _, b := range files["jpeg"] {
		asLatin1 += string(rune(b))
	}
	curled := strings.NewReplacer("\r", "", "\n", "", "\x00", "")
	for data, want := range map[string]string{
		"":                                    "but got no bytes",
		"\x00\x00\x00\x18ftypheic":            "a HEIC or HEIF image: convert it",
		"\x00\x00\x00\x1Cftypavif":            "an AVIF image",
		"\x00\x00\x00\x18ftypisom":            "a video",
		"II*\x00\x08\x00\x00\x00":             "a TIFF image",
		"%PDF-1.7":                            "a PDF",
		"PK\x03\x04\x00":                      "application/zip",
		"BMW is a make of car, and no bitmap": "35 bytes of text",
		"cat.jpg":                             "and not its name",
		"\x01\x02\x03":                        "3 bytes of no known format",
		"<!DOCTYPE html><title>404</title>":   "an HTML page",
		`<?xml version="1.0"?><svg/>`:         "an SVG drawing",
		"https://example.com/cat.jpg":         "nothing is fetched",
		"data:image/png;base64,AAAA":          "a data: URL",
		base64.StdEncoding.EncodeToString(files["jpeg"]): "the base64 text of one",
		base64.StdEncoding.EncodeToString(files["webp"]): "the base64 text of one",
		asLatin1:                                     "read as text",
		string([]rune(string(files["png"]))):         "read as text",
		curled.Replace(string(files["png"])):         "the PNG has lost its line breaks",
		curled.Replace(string(files["jpeg"])):        "--data-binary",
		string(patched(files["png"], 60, "spoiled")): "the PNG is damaged",
		string(patched(files["bmp"], 30, "\x01")):    "this kind of BMP is not supported: it is compressed",
		string(patched(files["gif"], 6, "\x00\x00")): "gives it no pixels",
	} {
		refused(t, []byte(data), Options{}, want)
	}
}

func TestEveryCutIsNamed(t *testing.T) {
	for format, file := range samples(t) {
		if header, err := Inspect(file); err != nil || header.Format != format {
			t.Errorf("%s: %v, %v", format, header, err)
		}
		if _, err := Decode(t.Context(), file, Options{}); err != nil {
			t.Errorf("%s: %v", format, err)
		}
		for size := 18; size < len(file)-4; size++ {
			refused(t, file[:size], Options{}, "is cut short")
		}
	}
}

func TestSizeIsCheckedBeforeDecoding(t *testing.T) {
	files := samples(t)
	asPNG := func(size string) []byte {
		file := patched(files["png"], 16, size)
		binary.BigEndian.PutUint32(file[29:], crc32.ChecksumIEEE(file[12:29]))
		return file
	}
	frame := bytes.Index(files["jpeg"], []byte("\xFF\xC0")) + 5
	const huge = "the image is 16384x16384, and the limit is 64000000 pixels"
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	refused(t, asPNG("\x00\x00\x40\x00\x00\x00\x40\x00"), Options{}, huge)
	refused(t, patched(files["jpeg"], frame, "\x40\x00\x40\x00"), Options{}, huge)
	refused(t, patched(files["gif"], 6, "\x00\x40\x00\x40"), Options{}, huge)
	refused(t, patched(files["bmp"], 18, "\x00\x40\x00\x00\x00\x40\x00\x00"), Options{}, huge)
	refused(t, patched(files["webp"], 21, "\xFF\xFF\xFF\x0F"), Options{}, huge)
	refused(t, asPNG("\x01\x00\x00\x00\x00\x00\x00\x01"), Options{}, "16777216x1, and the limit is 65535 pixels a side")
	refused(t, files["png"], Options{MaxPixels: 239}, "the image is 20x12, and the limit is 239 pixels")
	// A small canvas around a huge frame, and a size that the data cannot fill.
	refused(t, riff("VP8X\x0A"+strings.Repeat("\x00", 13)+"VP8L\x08\x00\x00\x00\x2F\xFF\xFF\xFF\x0F\x88\x88\x08"),
		Options{}, "the WebP is damaged")
	refused(t, patched(files["jpeg"], frame, "\x1F\x00\x1F\x00"), Options{}, "cut short")
	runtime.ReadMemStats(&after)
	if after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("it allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
	if _, err := Decode(t.Context(), files["png"], Options{MaxPixels: 240}); err != nil {
		t.Error(err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, file := range samples(f) {
		f.Add(file)
	}
	zeros := func(count int) string { return strings.Repeat("\x00", count) }
	f.Add(riff("VP8X\x0A\x00\x00\x00\x1A\x00\x00\x00\x03\x00\x00\x01\x00\x00" + "ANMF\x20\x00\x00\x00" + zeros(16) +
		"VP8L\x08\x00\x00\x00" + clearPixel +
		"EXIF\x16\x00\x00\x00II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00\x06\x00\x00\x00"))
	f.Add(riff("VP8 \x30\x00\x00\x00\x10\x03\x00\x9D\x01\x2A\x03\x00\x03\x00" + zeros(38)))
	f.Fuzz(func(t *testing.T, data []byte) {
		given := slices.Clone(data)
		m, err := Decode(t.Context(), data, Options{MaxPixels: 1 << 14})
		header, _ := Inspect(data)
		if !bytes.Equal(data, given) || err != nil && dag.CodeOf(err) != dag.Invalid ||
			err == nil && (m.Width != header.Width || m.Height != header.Height || len(m.Pix) != 3*m.Width*m.Height) {
			t.Errorf("%v gives %dx%d in %d bytes: %v", header, m.Width, m.Height, len(m.Pix), err)
		}
	})
}
