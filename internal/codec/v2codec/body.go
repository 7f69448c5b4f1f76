package v2codec

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/kserve"
)

// A Body is an encoded request or response. It shares the memory of its binary tensors.
type Body struct {
	json []byte
	tail [][]byte // the binary tensors that follow the JSON: one for each, even an empty one

	// If encoding is not empty, compressed is sent in place of the above.
	encoding   string
	compressed []byte
}

func (b Body) parts() [][]byte {
	if b.encoding != "" {
		return [][]byte{b.compressed}
	}
	return append([][]byte{b.json}, b.tail...)
}

// Len returns the number of bytes to send.
func (b Body) Len() (n int) {
	for _, part := range b.parts() {
		n += len(part)
	}
	return n
}

// Reader returns a new reader of the bytes to send.
func (b Body) Reader() io.Reader {
	parts := net.Buffers(b.parts())
	if b.Len() <= 64<<10 {
		// net/http sends a bytes.Reader in one write with the headers, and any other reader after them.
		return bytes.NewReader(slices.Concat(parts...))
	}
	return &parts
}

// SetHeader sets the headers that describe the body, other than its length.
func (b Body) SetHeader(h http.Header) {
	h.Set("Content-Type", "application/json")
	if len(b.tail) > 0 {
		h.Set("Content-Type", "application/octet-stream")
		h.Set(HeaderLength, strconv.Itoa(len(b.json)))
	}
	if b.encoding != "" {
		h.Set("Content-Encoding", b.encoding)
	}
}

// Compress returns the body in Gzip or Deflate. Any other encoding leaves it as it is.
func (b Body) Compress(encoding string) Body {
	if compressors[encoding] == nil || b.encoding != "" {
		return b
	}
	var out bytes.Buffer
	w := newPooled(encoding, &out)
	for _, part := range b.parts() {
		_, _ = w.Write(part) // a bytes.Buffer takes everything
	}
	_ = w.Close()
	b.encoding = encoding
	b.compressed = out.Bytes()
	return b
}

// Send writes the body as a reply with status 200.
func (b Body) Send(w http.ResponseWriter) error {
	b.SetHeader(w.Header())
	w.Header().Set("Content-Length", strconv.Itoa(b.Len()))
	w.WriteHeader(http.StatusOK)
	for _, part := range b.parts() {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// AcceptedEncoding returns Gzip, Deflate or "": the one that a request's Accept-Encoding prefers.
func AcceptedEncoding(h http.Header) string {
	best := ""
	bestWeight := 0.0
	offers := strings.ToLower(strings.Join(h.Values("Accept-Encoding"), ","))
	for offer := range strings.SplitSeq(offers, ",") {
		name, options, _ := strings.Cut(offer, ";")
		name = strings.TrimSpace(name)
		weight := 1.0
		if q, ok := strings.CutPrefix(strings.TrimSpace(options), "q="); ok {
			weight, _ = strconv.ParseFloat(q, 64)
		}
		supported := name == kserve.Gzip || name == kserve.Deflate || name == "identity"
		if supported && weight > bestWeight {
			best = name
			bestWeight = weight
		}
	}
	if best == "identity" {
		return ""
	}
	return best
}
