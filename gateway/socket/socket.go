// Package socket sends an HTTP reply's header and body in one system call.
// For a request that needs no model, system calls are the largest cost.
// Its connections also move their deadlines lazily (deadline.go).
//
// A server uses Listener and ConnContext, and its handlers call WriteBody.
//
// Descriptors (descriptors.go) keeps the connections of all doors within the process's limit on open files.
package socket

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

// Listener wraps a listener, so that WriteBody can join the writes to its TCP connections.
// The server must also use ConnContext.
func Listener(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if tcp, ok := accepted.(stream); ok {
		c := &conn{stream: tcp}
		c.reading.setOnSocket = tcp.SetReadDeadline
		c.writing.setOnSocket = tcp.SetWriteDeadline
		return c, nil
	}
	return accepted, err
}

// stream is a connection with CloseWrite, which net/http needs to refuse a body without resetting its sender.
type stream interface {
	net.Conn
	CloseWrite() error
}

// conn is a connection that can be corked: it then keeps what is written, and sends it with the first write after.
// That needs no lock, since HTTP/1 and TLS both have one writer at a time.
type conn struct {
	stream
	corked  bool
	pending *[]byte // from buffers, or nil if nothing waits

	reading, writing deadline
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.reading.set(t)
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.writing.set(t)
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	c.reading.set(t)
	c.writing.set(t)
	return nil
}

func (c *conn) Read(p []byte) (int, error) { return c.reading.call(c.stream.Read, p) }

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (c *conn) Write(p []byte) (int, error) {
	if c.pending == nil {
		if !c.corked {
			return c.writing.call(c.stream.Write, p)
		}
		c.pending, _ = buffers.Get().(*[]byte)
	}
	earlier := len(*c.pending)
	*c.pending = append(*c.pending, p...)
	if c.corked {
		return len(p), nil
	}

	n, err := c.writing.call(c.stream.Write, *c.pending)
	*c.pending = (*c.pending)[:0]
	buffers.Put(c.pending)
	c.pending = nil
	return max(0, n-earlier), err
}

type connKey struct{}

// ConnContext lets WriteBody find the connection of a request. It is for http.Server.ConnContext.
func ConnContext(ctx context.Context, c net.Conn) context.Context {
	if plain, ok := c.(*conn); ok { // not a TLS connection, which may carry many requests at once
		return context.WithValue(ctx, connKey{}, plain)
	}
	return ctx
}

// A body between these sizes is worth copying. A smaller one fits net/http's buffer together with its header.
const (
	minJoined = 3 << 10
	maxJoined = 32 << 10
)

// WriteBody writes the whole body of a reply, so that it leaves in one write with its header.
// net/http would send the first 4 KB on their own, which doubles the kernel's work at both ends for one embedding.
func WriteBody(w http.ResponseWriter, r *http.Request, body []byte) error {
	if len(body) > minJoined && len(body) <= maxJoined && r.Method != http.MethodHead {
		if c, ok := r.Context().Value(connKey{}).(*conn); ok {
			return c.writeJoined(w, body)
		}
	}
	_, err := w.Write(body)
	return err
}

// writeJoined corks the connection for all of a body but its last byte. That byte stays in net/http's buffer, so a
// write is sure to follow, and takes the rest along.
func (c *conn) writeJoined(w http.ResponseWriter, body []byte) error {
	last := len(body) - 1
	c.corked = true
	_, err := w.Write(body[:last])
	c.corked = false
	if err != nil {
		return err
	}
	_, err = w.Write(body[last:])
	return err
}
