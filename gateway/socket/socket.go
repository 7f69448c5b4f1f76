// Package socket sends an HTTP reply's header and body in one system call.
// For a request that needs no model, system calls are the largest cost.
package socket

import (
	"context"
	"net"
	"net/http"
	"sync"
)

// Listener returns one whose TCP connections are this package's. Its server must have ConnContext.
func Listener(l net.Listener) net.Listener { return listener{l} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if tcp, ok := accepted.(*net.TCPConn); ok {
		return &conn{stream: tcp}, nil
	}
	return accepted, err
}

// stream is a connection with CloseWrite, which net/http needs to refuse a body without resetting its sender.
type stream interface {
	net.Conn
	CloseWrite() error
}

// conn has one writer at a time, as HTTP/1 and TLS both see to.
type conn struct {
	stream
	holding bool
	held    *[]byte // to be sent before the next write
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (c *conn) Write(p []byte) (int, error) {
	if c.held == nil {
		if !c.holding {
			return c.stream.Write(p)
		}
		c.held, _ = buffers.Get().(*[]byte)
	}
	all := append(*c.held, p...)
	*c.held = all
	if c.holding {
		return len(p), nil
	}
	n, err := c.stream.Write(all)
	*c.held = all[:0]
	buffers.Put(c.held)
	c.held = nil
	return max(0, n-(len(all)-len(p))), err
}

type connKey struct{}

// ConnContext is for the field of that name in http.Server.
func ConnContext(ctx context.Context, c net.Conn) context.Context {
	if plain, ok := c.(*conn); ok { // and not TLS, which may carry many requests at once
		return context.WithValue(ctx, connKey{}, plain)
	}
	return ctx
}

// A body between these sizes is worth copying. Below, it fits net/http's buffer together with its header.
const minJoined, maxJoined = 3 << 10, 32 << 10

// WriteBody writes the whole body of a reply, so that it leaves in one write with its header.
// net/http would send the first 4 KB on their own, which doubles the kernel's work at both ends for one embedding.
func WriteBody(w http.ResponseWriter, r *http.Request, body []byte) (err error) {
	if len(body) > minJoined && len(body) <= maxJoined && r.Method != http.MethodHead {
		if c, ok := r.Context().Value(connKey{}).(*conn); ok {
			// The last byte stays in net/http's buffer. So a write is sure to follow, and takes along what is held.
			last := len(body) - 1
			c.holding = true
			_, err = w.Write(body[:last])
			c.holding = false
			body = body[last:]
			if err != nil {
				return err
			}
		}
	}
	_, err = w.Write(body)
	return err
}
