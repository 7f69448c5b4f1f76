package v2codec

import (
	"cmp"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/tutti-gateway/tutti/kserve"
)

// ReadBody reads any HTTP body and undoes its Content-Encoding. The body may take maxBytes, both before and after.
// The length is the one that was announced, or -1.
func ReadBody(h http.Header, body io.Reader, length int64, maxBytes int) ([]byte, error) {
	return readBody(h, body, length, maxBytes, 0)
}

// readBody is ReadBody, with the data placed pad bytes after an aligned address.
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
	size, err := decompressedSize(encoding, packed, maxBytes)
	if err != nil {
		return nil, err
	}
	plain, err := decompress(encoding, packed)
	if err != nil {
		return nil, err
	}
	data = make([]byte, pad+size+8)[pad:][:size]
	_, err = io.ReadFull(plain, data)
	return data, err
}

// decompressedSize decompresses a body only to check and measure it, so that a bomb costs no memory.
func decompressedSize(encoding string, packed []byte, maxBytes int) (int, error) {
	invalid := func(cause error) error { return invalidf("the body is not valid %s: %v", encoding, cause) }
	plain, err := decompress(encoding, packed)
	if err != nil {
		return 0, invalid(err)
	}
	size, err := io.Copy(io.Discard, io.LimitReader(plain, int64(maxBytes)))
	if err != nil {
		return 0, invalid(err)
	}
	_, err = io.ReadFull(plain, make([]byte, 1))
	if err == nil {
		return 0, kserve.Errorf(kserve.TooLarge, "once decompressed, the body is larger than the limit of %d bytes", maxBytes)
	}
	if !errors.Is(err, io.EOF) {
		return 0, invalid(err)
	}
	return int(size), nil
}

// readAll reads up to maxBytes into a buffer that has pad unused bytes before them.
func readAll(r io.Reader, announced int64, maxBytes, pad int) ([]byte, error) {
	const spare = 16 // so that the end of a body that fills its room is found without growing again
	buffer := make([]byte, pad)
	for {
		if len(buffer) == cap(buffer) {
			room := min(nextRoom(len(buffer)-pad, announced), maxBytes)
			buffer = append(make([]byte, 0, pad+room+spare), buffer...)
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

// nextRoom returns the next size of a buffer that is full with have bytes. The announced length only caps it, so a
// client cannot take much memory without sending the bytes.
func nextRoom(have int, announced int64) int {
	if announced < int64(have) {
		return max(2*have, 4<<10)
	}
	return int(min(announced, max(16*int64(have), 512<<10)))
}

func tooLarge(maxBytes int) error {
	return kserve.Errorf(kserve.TooLarge, "the body is larger than the limit of %d bytes", maxBytes)
}

// readFailure gives a code to the error of reading a body. A nil error stays nil.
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
