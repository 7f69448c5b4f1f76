package v2codec

import (
	"cmp"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/tutti-gateway/tutti/internal/codec/intake"
	"github.com/tutti-gateway/tutti/kserve"
)

// ReadBody reads any HTTP body and undoes its Content-Encoding. The body may take maxBytes, both before and after.
// The length is the one that was announced, or -1. The memory of an *intake.Body is reported to its meter.
func ReadBody(h http.Header, body io.Reader, length int64, maxBytes int) ([]byte, error) {
	return readBody(h, body, length, maxBytes, 0)
}

// readBody is ReadBody, with the data placed pad bytes after an aligned address.
func readBody(h http.Header, body io.Reader, length int64, maxBytes, pad int) (data []byte, err error) {
	maxBytes = cmp.Or(maxBytes, kserve.DefaultMaxBytes)
	if length > int64(maxBytes) {
		return nil, tooLarge(maxBytes)
	}
	meter := intake.MeterOf(body)
	encoding := strings.ToLower(strings.Join(h.Values("Content-Encoding"), ","))
	if encoding == "" || encoding == "identity" {
		data, err = intake.ReadAll(make([]byte, pad), body, length, maxBytes, meter)
		if err != nil {
			return nil, readFailure(err, maxBytes)
		}
		return data[pad:], meter.Decode(len(data))
	}
	if compressors[encoding] == nil {
		return nil, kserve.Errorf(kserve.Unsupported, "Content-Encoding %.40q is unknown: expected gzip or deflate", encoding)
	}

	packed, err := intake.ReadAll(nil, body, length, maxBytes, meter)
	if err != nil {
		return nil, readFailure(err, maxBytes)
	}
	size, err := decompressedSize(encoding, packed, maxBytes)
	if err != nil {
		return nil, err
	}
	if err := meter.Reserve(size); err != nil {
		return nil, err
	}
	plain, err := decompress(encoding, packed)
	if err != nil {
		return nil, err
	}
	data = make([]byte, pad+size+8)[pad:][:size]
	if _, err := io.ReadFull(plain, data); err != nil {
		return nil, err
	}
	return data, meter.Decode(size)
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

func tooLarge(maxBytes int) error {
	return kserve.Errorf(kserve.TooLarge, "the body is larger than the limit of %d bytes", maxBytes)
}

// readFailure gives a code to the error of reading a body. That of a meter is returned as it is.
func readFailure(err error, maxBytes int) error {
	if refused, ok := errors.AsType[*intake.RefusedError](err); ok {
		return refused.Err
	}
	if capped, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(min(maxBytes, int(capped.Limit)))
	}
	if errors.Is(err, intake.ErrTooLong) {
		return tooLarge(maxBytes)
	}
	if slow, ok := errors.AsType[net.Error](err); ok && slow.Timeout() {
		return &kserve.Error{Code: kserve.Timeout, Message: "the body did not arrive in time", Cause: err}
	}
	return &kserve.Error{Code: kserve.Unreachable, Message: "the connection was lost before the end of the body", Cause: err}
}
