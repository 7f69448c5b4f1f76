package v2codec

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// HeaderLength is the HTTP header that gives the length of the JSON, where binary tensors follow it.
const HeaderLength = "Inference-Header-Content-Length"

// A Body is an encoded request or response. It shares the memory of its binary tensors.
type Body struct {
	json []byte
	tail [][]byte // one for each binary tensor, even an empty one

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
	for offer := range strings.SplitSeq(strings.ToLower(strings.Join(h.Values("Accept-Encoding"), ",")), ",") {
		name, options, _ := strings.Cut(offer, ";")
		name = strings.TrimSpace(name)
		weight := 1.0
		if q, ok := strings.CutPrefix(strings.TrimSpace(options), "q="); ok {
			weight, _ = strconv.ParseFloat(q, 64)
		}
		if weight > bestWeight && (name == kserve.Gzip || name == kserve.Deflate || name == "identity") {
			best = strings.TrimSuffix(name, "identity")
			bestWeight = weight
		}
	}
	return best
}

// RawInput names the only input of a model, with its whole shape. ReadRequest calls it for a request whose
// HeaderLength is 0, which says that the body is that input's bytes alone. A batch axis must be given as 1.
type RawInput func() (name string, t tensor.Type, err error)

// ReadRequest decodes an inference request, which may take maxBytes as sent, decompressed and decoded. The caller sets
// its model and version. If raw is nil, raw bodies are refused.
func ReadRequest(r *http.Request, maxBytes int, raw RawInput) (*kserve.Request, error) {
	text, tail, err := readParts(r.Header, r.Body, r.ContentLength, maxBytes)
	if err != nil {
		return nil, err
	}
	if text == nil {
		return rawRequest(tail, raw)
	}
	request, err := parseRequest(text, tail, maxBytes)
	if err != nil {
		return nil, err
	}
	return request, nil
}

// ReadResponse decodes a reply with status 200, under the same limit as ReadRequest. The request that it answers says
// which outputs are in shared memory, and may be nil. The caller closes the body.
func ReadResponse(r *http.Response, maxBytes int, asked *kserve.Request) (*kserve.Response, error) {
	text, tail, err := readParts(r.Header, r.Body, r.ContentLength, maxBytes)
	if err != nil {
		return nil, inReply(err)
	}
	response, err := parseResponse(text, tail, asked, maxBytes)
	if err != nil {
		return nil, inReply(err)
	}
	return response, nil
}

func rawRequest(body []byte, raw RawInput) (*kserve.Request, error) {
	if raw == nil {
		return nil, invalidf("%s is 0, but a body with no JSON is not accepted here", HeaderLength)
	}
	name, t, err := raw()
	if err != nil {
		return nil, err
	}
	// The first variable axis takes what the body has. With more of them the shape would be a guess.
	shape := slices.Clone(t.Shape)
	open := slices.Index(t.Shape, tensor.Variable)
	if open >= 0 {
		shape[open] = 1
	}
	count, err := tensor.Count(shape)
	if err != nil || t.AnyRank || t.DType.IsText() && count != 1 {
		return nil, invalidf("input %.80q is %s, but a body with no JSON needs one variable axis at most, or one element of BYTES", name, t)
	}
	in := kserve.Tensor{Name: name, Binary: true}
	if t.DType.IsText() {
		in.Value = tensor.New([]string{view(body)}, shape...).As(tensor.Bytes)
	} else {
		if open >= 0 {
			shape[open] = len(body) / max(count*t.DType.Size(), 1)
		}
		in.Value, err = ParseRaw(tensor.TypeOf(t.DType, shape...), body)
		if err != nil {
			return nil, within("input", name, err)
		}
	}
	return &kserve.Request{Inputs: []kserve.Tensor{in}, Binary: true}, nil
}

// readParts returns the JSON, which is nil for a raw body, and the bytes after it, aligned for any element.
func readParts(h http.Header, body io.Reader, length int64, maxBytes int) (text, tail []byte, err error) {
	given := h.Values(HeaderLength)
	if len(given) == 0 {
		text, err = ReadBody(h, body, length, maxBytes)
		return text, nil, err
	}
	n, err := strconv.Atoi(given[0])
	if err != nil || n < 0 || len(given) > 1 {
		return nil, nil, invalidf("%s must be one number of bytes", HeaderLength)
	}
	all, err := readBody(h, body, length, maxBytes, -n&7)
	switch {
	case err != nil || n == 0:
		return nil, all, err
	case n > len(all):
		return nil, nil, invalidf("%s is %d, but the body has %d bytes", HeaderLength, n, len(all))
	}
	return all[:n], all[n:], nil
}

// ReadBody reads any HTTP body and undoes its Content-Encoding. It may take maxBytes, both before and after.
// The length is the one that was announced, or -1.
func ReadBody(h http.Header, body io.Reader, length int64, maxBytes int) ([]byte, error) {
	return readBody(h, body, length, maxBytes, 0)
}

func readBody(h http.Header, body io.Reader, length int64, maxBytes, pad int) (data []byte, err error) {
	maxBytes = cmp.Or(maxBytes, kserve.DefaultMaxBytes)
	if length > int64(maxBytes) {
		return nil, tooLarge(maxBytes)
	}
	encoding := strings.ToLower(strings.Join(h.Values("Content-Encoding"), ","))
	if encoding == "" || encoding == "identity" {
		data, err = readAll(body, length, maxBytes, pad)
		return data, readFailure(err, maxBytes)
	}
	if compressors[encoding] == nil {
		return nil, kserve.Errorf(kserve.Unsupported, "Content-Encoding %.40q is unknown: expected gzip or deflate", encoding)
	}
	packed, err := readAll(body, length, maxBytes, 0)
	if err != nil {
		return nil, readFailure(err, maxBytes)
	}
	// A first pass only measures, so that a bomb costs no memory.
	var size int64
	plain, err := decompress(encoding, packed)
	if err == nil {
		size, err = io.Copy(io.Discard, io.LimitReader(plain, int64(maxBytes)))
	}
	if err == nil {
		_, err = io.ReadFull(plain, make([]byte, 1))
		if err == nil {
			return nil, kserve.Errorf(kserve.TooLarge, "once decompressed, the body is larger than the limit of %d bytes", maxBytes)
		}
	}
	if !errors.Is(err, io.EOF) || len(packed) == 0 {
		return nil, invalidf("the body is not valid %s: %v", encoding, err)
	}
	data = make([]byte, pad+int(size)+8)[pad:][:size]
	plain, err = decompress(encoding, packed)
	if err == nil {
		_, err = io.ReadFull(plain, data)
	}
	return data, err
}

// readAll leaves pad bytes free before the data. The announced length only caps the buffer, which grows as bytes come.
func readAll(r io.Reader, length int64, maxBytes, pad int) ([]byte, error) {
	buffer := make([]byte, pad)
	for {
		if have := len(buffer) - pad; len(buffer) == cap(buffer) {
			room := max(2*have, 4<<10)
			if length >= int64(have) {
				room = int(min(length, max(16*int64(have), 512<<10)))
			}
			buffer = append(make([]byte, 0, pad+min(room, maxBytes)+16), buffer...) // the spare bytes find the end
		}
		n, err := r.Read(buffer[len(buffer):cap(buffer)])
		buffer = buffer[:len(buffer)+n]
		switch {
		case len(buffer)-pad > maxBytes:
			return nil, tooLarge(maxBytes)
		case errors.Is(err, io.EOF):
			return buffer[pad:], nil
		case err != nil:
			return nil, err
		}
	}
}

func tooLarge(maxBytes int) error {
	return kserve.Errorf(kserve.TooLarge, "the body is larger than the limit of %d bytes", maxBytes)
}

func readFailure(err error, maxBytes int) error {
	if capped, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(min(maxBytes, int(capped.Limit)))
	}
	if err == nil || kserve.CodeOf(err) == kserve.TooLarge {
		return err
	}
	if slow, ok := errors.AsType[net.Error](err); ok && slow.Timeout() {
		return &kserve.Error{Code: kserve.Timeout, Message: "the body did not arrive in time", Cause: err}
	}
	return &kserve.Error{Code: kserve.Unreachable, Message: "the connection was lost before the end of the body", Cause: err}
}
