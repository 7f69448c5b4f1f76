package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/intake"
)

// ReadBody appends a request's body to dst, within the lease's limits, and holds room for decoding it. Memory is taken
// as the bytes arrive, whatever size the request announces.
func ReadBody(dst []byte, r *http.Request, lease gateway.Lease) ([]byte, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return dst, fmt.Errorf("the body has the Content-Encoding %.40q: %w", encoding, ErrMediaType)
	}
	body, err := ReadSized(dst, r.Body, r.ContentLength, lease)
	if err != nil {
		return dst, err
	}
	return body, lease.Decode(len(body))
}

// ReadSized is ReadBody for a body that does not come over HTTP, and is decoded later.
// The announced size is negative if there is none.
func ReadSized(dst []byte, from io.Reader, announced int64, lease gateway.Lease) ([]byte, error) {
	body, err := intake.ReadAll(dst, from, announced, lease.Limits().BodyBytes, lease.Meter())
	if err == nil {
		return body, nil
	}
	if refused, ok := errors.AsType[*intake.RefusedError](err); ok {
		return dst, refused.Err
	}
	if errors.Is(err, intake.ErrTooLong) {
		return dst, errTooLong(lease.Limits())
	}
	return dst, dag.Errorf(dag.Invalid, "the body did not arrive whole, or not in time")
}

// CheckSize refuses a body that is past the limit.
func CheckSize(size int64, limits gateway.Limits) error {
	if size > int64(limits.BodyBytes) {
		return errTooLong(limits)
	}
	return nil
}

func errTooLong(limits gateway.Limits) error {
	return dag.Errorf(dag.TooLarge, "the body is larger than the limit of %d bytes", limits.BodyBytes)
}
