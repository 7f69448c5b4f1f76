package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

type counted struct {
	stream
	writes *atomic.Int64
}

func (c counted) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.stream.Write(p)
}

func TestAReplyArrivesWholeAndASmallOneInOneWrite(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		if err := WriteBody(w, r, body); err != nil {
			t.Error(err)
		}
	}))
	var writes, conns atomic.Int64
	server.Listener = Listener(server.Listener)
	server.Config.ConnContext = ConnContext
	server.Config.ConnState = func(c net.Conn, state http.ConnState) {
		if ours, ok := c.(*conn); ok && state == http.StateNew {
			ours.stream = counted{ours.stream, &writes}
			conns.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	sizes := []int{0, 1, minJoined, minJoined + 1, 5000, 13_000, maxJoined, maxJoined + 1, 8 << 20, 5000}
	usual := len(sizes)
	for size := 3950; size <= 4100; size++ { // with its header, one of these just fills net/http's buffer, and may take two writes
		sizes = append(sizes, size, size+4096)
	}
	for i, size := range sizes {
		sent := noise(size)
		writes.Store(0)
		reply, err := server.Client().Post(server.URL, "", bytes.NewReader(sent))
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(reply.Body)
		if err := errors.Join(err, reply.Body.Close()); err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("got %d bytes of %d, and %v", len(got), size, err)
		}
		if i < usual && size <= maxJoined && writes.Load() != 1 {
			t.Errorf("%d bytes took %d writes", size, writes.Load())
		}
	}
	if conns.Load() == 0 {
		t.Error("no connection was this package's")
	}
}

func pair(t *testing.T) (ours, theirs net.Conn) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.Close() }()
	theirs, err = net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	ours, err = Listener(l).Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = ours.Close()
		_ = theirs.Close()
	})
	return ours, theirs
}

func TestWritesWaitForAReaderUntilTheirDeadline(t *testing.T) {
	ours, theirs := pair(t)
	var sent []byte
	var err error
	for piece := noise(60_001); err == nil; {
		var n int
		_ = ours.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		n, err = ours.Write(piece)
		sent = append(sent, piece[:n]...)
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}
	_ = ours.(stream).CloseWrite()
	if got, err := io.ReadAll(theirs); err != nil || !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes of %d, and %v", len(got), len(sent), err)
	}
}

func TestReadsEndAsNetHTTPExpects(t *testing.T) {
	ours, theirs := pair(t)
	one := make([]byte, 1)
	_ = ours.SetReadDeadline(time.Now().Add(time.Millisecond))
	if _, err := ours.Read(one); !os.IsTimeout(err) {
		t.Errorf("past its deadline: %v", err)
	}
	_ = ours.SetReadDeadline(time.Time{})
	_ = theirs.Close()
	if n, err := ours.Read(one); n != 0 || !errors.Is(err, io.EOF) {
		t.Errorf("after a close: %d, %v", n, err)
	}

	ours, theirs = pair(t)
	_ = theirs.(*net.TCPConn).SetLinger(0)
	_ = theirs.Close()
	n, err := ours.Read(one)
	if fault, ok := errors.AsType[*net.OpError](err); n != 0 || !ok || fault.Op != "read" {
		t.Errorf("after a reset: %d, %v", n, err)
	}
	if n, err := ours.Write(one); n != 0 || err == nil {
		t.Errorf("a write after a reset: %d, %v", n, err)
	}
}
