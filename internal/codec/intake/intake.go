// Package intake reads the body of a message into memory that has been accounted for first. Start at ReadAll.
package intake

import (
	"errors"
	"io"
)

// Meter is told of the memory that a request takes on its way in. An error refuses the request.
type Meter interface {
	// Announce is told the size that the sender claims, before anything is read.
	Announce(bytes int) error
	// Reserve is told of bytes that are about to be allocated.
	Reserve(bytes int) error
	// Decode is told the size of a body that has arrived whole, and is about to be decoded.
	Decode(bytes int) error
}

// Body is a request's body with its meter, for a decoder that is handed the request alone.
type Body struct {
	io.ReadCloser
	Meter Meter
}

// Message is what a gRPC handler asks for in place of a bare message, to have its memory reported to a meter.
type Message struct {
	Into  any
	Meter Meter
}

// MeterOf returns the meter of a Body. For any other reader, it returns one that takes everything.
func MeterOf(r io.Reader) Meter {
	if body, ok := r.(*Body); ok {
		return body.Meter
	}
	return unmetered{}
}

type unmetered struct{}

func (unmetered) Announce(int) error { return nil }
func (unmetered) Reserve(int) error  { return nil }
func (unmetered) Decode(int) error   { return nil }

// ErrTooLong is the error of a body that is longer than its limit.
var ErrTooLong = errors.New("the body is longer than the limit")

// RefusedError is the error of a Meter, as opposed to one of the connection.
type RefusedError struct{ Err error }

func (e *RefusedError) Error() string { return e.Err.Error() }
func (e *RefusedError) Unwrap() error { return e.Err }

// Refused returns a meter's error as a *RefusedError. A nil error stays nil.
func Refused(err error) error {
	if err == nil {
		return nil
	}
	return &RefusedError{err}
}

// ReadAll appends a body of up to limit bytes to dst. announced is the size that its sender claims, or negative.
func ReadAll(dst []byte, r io.Reader, announced int64, limit int, meter Meter) ([]byte, error) {
	const spare = 16 // so that the end of a body that fills its room is found without growing again
	if announced > int64(limit) {
		return nil, ErrTooLong
	}
	if err := meter.Announce(int(announced)); err != nil {
		return nil, Refused(err)
	}
	start := len(dst)
	room := 0
	for {
		if have := len(dst) - start; have >= room+spare || room == 0 {
			more := max(min(NextRoom(have, announced), limit), have, 1) - room
			if err := meter.Reserve(more); err != nil {
				return nil, Refused(err)
			}
			room += more
			if cap(dst) < start+room+spare {
				dst = append(make([]byte, 0, start+room+spare), dst...)
			}
		}
		n, err := r.Read(dst[len(dst) : start+room+spare])
		dst = dst[:len(dst)+n]
		switch {
		case len(dst)-start > limit:
			return nil, ErrTooLong
		case errors.Is(err, io.EOF):
			return dst, nil
		case err != nil:
			return nil, err
		}
	}
}

const (
	// FirstRoom is the most that is set aside for a body before any of it has come.
	FirstRoom = 64 << 10
	// growth is the most that is set aside later, as a multiple of what has come.
	growth = 8
)

// NextRoom returns the next size of a buffer that is full with have bytes. The announced length only caps it, so a
// sender cannot take much memory without sending the bytes.
func NextRoom(have int, announced int64) int {
	if announced < int64(have) {
		return max(2*have, 4<<10)
	}
	// Going back from the end, the last step is the longest, so the least is copied.
	room := announced
	for room > max(growth*int64(have), FirstRoom) {
		room = (room + growth - 1) / growth
	}
	return int(room)
}
