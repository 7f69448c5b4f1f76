package kserve

import (
	"context"
	"net"
	"runtime"
	"sync"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/peer"

	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
)

// This file keeps a reply charged until it has been sent. gRPC queues a reply and ends the call at once, so a caller who
// does not read could otherwise leave any number of them in memory.

const (
	// minHeldReply is the size under which a reply is not worth following.
	minHeldReply = 32 << 10
	// cleanupTime is how long Go is given to report a reply that it has collected.
	cleanupTime = 2 * time.Second
)

// reply is a message on its way out, with the context of its call.
type reply struct {
	ctx     context.Context
	message any
}

// replyCodec is the server's codec. It takes a reply as well as a bare message.
type replyCodec struct {
	v2codec.GRPC
	budget *memory.Budget
	conns  *connections
}

func (c replyCodec) Marshal(v any) (mem.BufferSlice, error) {
	out, isReply := v.(reply)
	if !isReply {
		return c.GRPC.Marshal(v)
	}
	parts, err := c.GRPC.Marshal(out.message)
	size := parts.Len()
	if err != nil || size < minHeldReply {
		return parts, err
	}

	// The reply's lease had room for it a moment ago, so it is not refused now.
	account := c.budget.NewAccount(context.Background())
	_ = account.Settle(size)
	// gRPC cannot take back a reply, so a caller who leaves one unread loses its connection, as over HTTP.
	conn := keyOf(out.ctx)
	freed := make(chan struct{})
	overdue := time.AfterFunc(web.WriteTime(size), func() {
		runtime.GC() // gRPC drops the reply of a call that was cancelled, and does not say so
		select {
		case <-freed:
		case <-time.After(cleanupTime):
			c.conns.close(conn)
			account.Close()
		}
	})
	return append(parts, onFree(func() {
		overdue.Stop()
		close(freed)
		account.Close()
	})), nil
}

// onFree returns an empty buffer that calls release once gRPC is done with it.
func onFree(release func()) mem.Buffer {
	data := make([]byte, 0, 2<<10) // gRPC does not follow a buffer of 1 KiB or less
	release = sync.OnceFunc(release)
	runtime.AddCleanup(&data, func(release func()) { release() }, release) // for a reply that is dropped
	return mem.NewBuffer(&data, releasePool(release))
}

// releasePool is the pool of one buffer.
type releasePool func()

func (releasePool) Get(length int) *[]byte { return new(make([]byte, length)) }
func (release releasePool) Put(*[]byte)    { release() }

// connections knows the server's open connections by their two addresses.
type connections struct{ open sync.Map }

type connKey struct{ local, remote string }

// keyOf returns the key of a call's connection.
func keyOf(ctx context.Context) connKey {
	from, ok := peer.FromContext(ctx)
	if !ok || from.LocalAddr == nil {
		return connKey{}
	}
	return connKey{from.LocalAddr.String(), from.Addr.String()}
}

func (c *connections) close(key connKey) {
	if conn, ok := c.open.Load(key); ok {
		_ = conn.(net.Conn).Close()
	}
}

// knownListener enters what it accepts in a list of connections.
type knownListener struct {
	net.Listener
	conns *connections
}

func (l knownListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	known := &knownConn{Conn: conn, conns: l.conns, key: connKey{conn.LocalAddr().String(), conn.RemoteAddr().String()}}
	l.conns.open.Store(known.key, known)
	return known, nil
}

type knownConn struct {
	net.Conn
	conns *connections
	key   connKey
}

func (c *knownConn) Close() error {
	c.conns.open.CompareAndDelete(c.key, c)
	return c.Conn.Close()
}
