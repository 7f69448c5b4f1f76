package web

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
)

// ReadBody appends a request's body to dst, within the lease's limits. Memory is taken as the bytes arrive, whatever
// size the request announces.
func ReadBody(dst []byte, r *http.Request, lease gateway.Lease) ([]byte, error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return dst, fmt.Errorf("the body has the Content-Encoding %.40q: %w", encoding, ErrMediaType)
	}
	return ReadSized(dst, r.Body, r.ContentLength, lease)
}

// ReadSized is ReadBody for a body that does not come over HTTP. The announced size is negative if there is none.
func ReadSized(dst []byte, from io.Reader, announced int64, lease gateway.Lease) ([]byte, error) {
	limits := lease.Limits()
	if err := CheckSize(announced, limits); err != nil {
		return dst, err
	}

	body := bytes.NewBuffer(dst)
	_, err := body.ReadFrom(io.LimitReader(Metered(lease, from), int64(limits.BodyBytes)+1))
	if dag.CodeOf(err) == dag.Overloaded {
		return dst, err
	}
	if err != nil {
		return dst, dag.Errorf(dag.Invalid, "the body did not arrive whole, or not in time")
	}
	if err := CheckSize(int64(body.Len()), limits); err != nil {
		return dst, err
	}
	return body.Bytes(), nil
}

// CheckSize refuses a body that is past the limit.
func CheckSize(size int64, limits gateway.Limits) error {
	if size > int64(limits.BodyBytes) {
		return dag.Errorf(dag.TooLarge, "the body is larger than the limit of %d bytes", limits.BodyBytes)
	}
	return nil
}

// Metered returns a reader that reserves a body's bytes with the lease as they arrive, and fails if they are refused.
func Metered(lease gateway.Lease, body io.Reader) io.Reader {
	return &meteredReader{lease: lease, body: body}
}

type meteredReader struct {
	lease gateway.Lease
	body  io.Reader
}

func (m *meteredReader) Read(p []byte) (int, error) {
	n, err := m.body.Read(p)
	if n > 0 {
		if refused := m.lease.Reserve(n); refused != nil {
			return 0, refused
		}
	}
	return n, err
}
