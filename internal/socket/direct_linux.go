package socket

import (
	"io"
	"net"
	"sync"
	"syscall"
	"unsafe"
)

// maxDirect bounds the time for which the scheduler and the collector cannot have a thread.
const maxDirect = 64 << 10

// direct returns a connection that reads and writes without telling Go's scheduler. These calls never block, but
// they take long enough for it to hand the core to another thread, and to go on polling for more such calls.
func direct(c *net.TCPConn) stream {
	raw, err := c.SyscallConn()
	if err != nil {
		return c
	}
	d := &directConn{TCPConn: c, reads: call{trap: syscall.SYS_READ}, writes: call{trap: syscall.SYS_WRITE}}
	d.reads.when, d.reads.try = raw.Read, d.reads.once
	d.writes.when, d.writes.try = raw.Write, d.writes.once
	return d
}

type directConn struct {
	*net.TCPConn
	reads, writes call
}

func (d *directConn) Read(p []byte) (int, error) {
	if len(p) == 0 || len(p) > maxDirect {
		return d.TCPConn.Read(p)
	}
	n, err := d.reads.run("read", p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (d *directConn) Write(p []byte) (n int, err error) {
	if len(p) > 0 && len(p) <= maxDirect {
		if n, err = d.writes.run("write", p); n == len(p) || err != nil {
			return n, err
		}
	}
	rest, err := d.TCPConn.Write(p[n:])
	return n + rest, err
}

// call is the state of one direction, kept so that a call allocates nothing.
type call struct {
	trap uintptr
	when func(func(fd uintptr) bool) error // tries each time that the socket is ready, until its deadline
	try  func(fd uintptr) bool

	mu    sync.Mutex
	data  []byte
	count uintptr
	errno syscall.Errno
}

func (c *call) run(op string, p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.data = p
	err := c.when(c.try)
	if c.data = nil; err != nil {
		return 0, err
	}
	if c.errno != 0 {
		return 0, &net.OpError{Op: op, Net: "tcp", Err: c.errno}
	}
	return int(c.count), nil
}

func (c *call) once(fd uintptr) (done bool) {
	for c.errno = syscall.EINTR; c.errno == syscall.EINTR; {
		c.count, _, c.errno = syscall.RawSyscall(c.trap, fd, uintptr(unsafe.Pointer(&c.data[0])), uintptr(len(c.data)))
	}
	return c.errno != syscall.EAGAIN
}
