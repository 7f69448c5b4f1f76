package pixels

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Format returns the format that a file's first bytes announce, as Header has it, or "" if Decode reads no such thing.
func Format(data []byte) string {
	switch {
	case hasAt(data, 0, "\xFF\xD8\xFF"):
		return "jpeg"
	case hasAt(data, 0, "\x89PNG"):
		return "png"
	case hasAt(data, 0, "RIFF") && hasAt(data, 8, "WEBP"):
		return "webp"
	case hasAt(data, 0, "GIF87a") || hasAt(data, 0, "GIF89a"):
		return "gif"
	case hasAt(data, 0, "BM") && hasAt(data, 15, "\x00\x00\x00"): // the size of its header, since a text too may begin with BM
		return "bmp"
	}
	return ""
}

// hasAt reports whether data has text at an offset.
func hasAt(data []byte, offset int, text string) bool {
	return len(data) >= offset+len(text) && string(data[offset:offset+len(text)]) == text
}

// isStrippedByCurl reports whether a file looks like what curl -d leaves of one.
func isStrippedByCurl(data []byte) bool {
	if hasAt(data, 0, "\x89PNG\x1A") { // the signature has lost its CR LF
		return true
	}
	return len(data) > 64 && !bytes.ContainsAny(data, "\x00\r\n")
}

const (
	convertHint = ": convert it to one of those"
	readAsText  = "an image that was spoiled by being read as text: send its bytes as they are"
)

// signatures has the first bytes of files that users send in place of an image that Decode reads.
var signatures = []struct {
	offset int
	starts []string
	what   string
}{
	{4, []string{"ftypavi"}, "an AVIF image" + convertHint},
	{4, []string{"ftyphei", "ftyphev", "ftypmif1", "ftypmsf1"}, "a HEIC or HEIF image" + convertHint},
	{4, []string{"ftyp"}, "a video, or another file in an MP4 container"},
	{4, []string{"JXL "}, "a JPEG XL image" + convertHint},
	{4, []string{"jP  "}, "a JPEG 2000 image" + convertHint},
	{128, []string{"DICM"}, "a DICOM file" + convertHint},
	{0, []string{"\xFF\x0A"}, "a JPEG XL image" + convertHint},
	{0, []string{"\xFF\x4F\xFF\x51"}, "a JPEG 2000 image" + convertHint},
	{0, []string{"II*\x00", "MM\x00*", "II+\x00", "MM\x00+"}, "a TIFF image or a camera's raw file" + convertHint},
	{0, []string{"8BPS"}, "a Photoshop file" + convertHint},
	{0, []string{"P5\n", "P6\n"}, "a Netpbm image" + convertHint},
	{0, []string{"\x93NUMPY"}, "a NumPy file"},
	{0, []string{"%PDF"}, "a PDF"},
	{0, []string{"\u00FF\u00D8\u00FF", "\u0089PNG", "\uFFFD\uFFFD\uFFFD", "\uFFFDPNG"}, readAsText},
	{0, []string{"data:"}, "the text of a data: URL: send the bytes that it stands for"},
	{0, []string{"http://", "https://", "s3://", "gs://", "file:"}, "a URL: nothing is fetched, so send the file's bytes"},
	{0, []string{"version https://git-lfs"}, "a Git LFS pointer: run git lfs pull for the file itself"},
}

// describeContent says what data is, given that it is no image that Decode reads, and quotes none of it.
func describeContent(data []byte) string {
	if len(data) == 0 {
		return "no bytes"
	}
	for _, s := range signatures {
		if slices.ContainsFunc(s.starts, func(start string) bool { return hasAt(data, s.offset, start) }) {
			return s.what
		}
	}
	head := data[:min(len(data), 1024)]
	if decoded, _ := base64.StdEncoding.AppendDecode(nil, head[:min(len(head), 32)]); Format(decoded) != "" {
		return "the base64 text of one: send the bytes themselves, or encode them only once"
	}
	switch media, _, _ := strings.Cut(http.DetectContentType(head), ";"); {
	case strings.HasPrefix(media, "text/") && bytes.Contains(head, []byte("<svg")):
		return "an SVG drawing" + convertHint
	case media == "text/html":
		return "an HTML page, as a failed download leaves"
	case strings.HasPrefix(media, "text/") || media == "image/bmp": // a text that begins with BM passes for a bitmap
		return fmt.Sprintf("%d bytes of text: send the content of an image's file, and not its name", len(data))
	case media != "application/octet-stream":
		return "a file of type " + media
	}
	return fmt.Sprintf("%d bytes of no known format", len(data))
}
