package socket

import (
	"errors"
	"os"
	"sync"
	"time"
)

// deadline is the read or the write deadline of a connection. net/http moves the two nine times for each request, and
// hardly any is reached. So the socket's own deadline is moved only if it would come too late, or has come too early.
type deadline struct {
	setOnSocket func(time.Time) error

	mu       sync.Mutex
	wanted   time.Time // zero for none
	onSocket time.Time // never later than wanted while a call is under way
	calls    int       // those under way
}

// processStart tells a deadline that has long passed, without a look at the clock. With such a one net/http ends a read
// after each reply.
var processStart = time.Now()

// set moves the deadline, also for a call that is under way.
func (d *deadline) set(to time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.wanted = to
	if d.calls > 0 && isSooner(d.wanted, d.onSocket) {
		d.applyLocked()
	}
}

// call runs the socket's Read or Write under the deadline.
func (d *deadline) call(transfer func([]byte) (int, error), p []byte) (done int, err error) {
	for d.begin() {
		n, err := transfer(p[done:])
		done += n
		if timedOutEarly := d.end(err); !timedOutEarly {
			return done, err
		}
	}
	return done, os.ErrDeadlineExceeded
}

// begin readies the socket for a call, and reports whether the call is worth making.
func (d *deadline) begin() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if isSooner(d.wanted, processStart) {
		return false
	}
	d.calls++
	if isSooner(d.wanted, d.onSocket) {
		d.applyLocked()
	}
	return true
}

// end takes the error of a call. If the socket has timed out before the wanted deadline, the call must be made again.
func (d *deadline) end(err error) (timedOutEarly bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls--
	timedOutEarly = errors.Is(err, os.ErrDeadlineExceeded) && isSooner(time.Now(), d.wanted)
	if timedOutEarly {
		d.applyLocked()
	}
	return timedOutEarly
}

func (d *deadline) applyLocked() {
	d.onSocket = d.wanted
	_ = d.setOnSocket(d.wanted) // it fails only for a closed socket, as each call then does
}

// isSooner compares two deadlines, of which a zero one never comes.
func isSooner(a, b time.Time) bool { return !a.IsZero() && (b.IsZero() || a.Before(b)) }
