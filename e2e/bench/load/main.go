// Command load posts bodies to a loopback URL over kept-alive connections and prints one JSON summary.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// recorder collects the outcome of each request.
type recorder struct {
	sync.Mutex
	millis []float64      // the latency of each success
	failed map[string]int // the count of each kind of failure
}

func main() {
	port := flag.Int("port", 8000, "port on 127.0.0.1")
	path := flag.String("path", "/predict", "route")
	file := flag.String("bodies", "", "file with one JSON body a line")
	conns := flag.Int("connections", 1, "callers, each waiting for its reply")
	count := flag.Int64("count", 1<<40, "stop after this many requests")
	limit := flag.Duration("for", time.Minute, "stop after this long")
	flag.Parse()

	requests := readRequests(*file, *path)
	results := recorder{failed: map[string]int{}}
	var next atomic.Int64
	var callers sync.WaitGroup
	start := time.Now()
	for range *conns {
		callers.Go(func() {
			c := caller{addr: fmt.Sprint("127.0.0.1:", *port)}
			for {
				i := next.Add(1) - 1
				if i >= *count || time.Since(start) >= *limit {
					return
				}
				sent := time.Now()
				results.add(sent, c.post(requests[i%int64(len(requests))]))
			}
		})
	}
	callers.Wait()
	results.print(time.Since(start))
}

// readRequests returns a whole HTTP request for each line of a file.
func readRequests(file, path string) (requests [][]byte) {
	data, err := os.ReadFile(file)
	if err != nil {
		log.Fatal(err)
	}
	const head = "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
	for body := range bytes.Lines(data) {
		requests = append(requests, fmt.Appendf(nil, head, path, len(body), body))
	}
	return requests
}

// A caller sends one request at a time, and connects again when its connection breaks.
type caller struct {
	addr    string
	conn    net.Conn
	replies *bufio.Reader
}

// post returns "" for a 200, and otherwise what went wrong.
func (c *caller) post(request []byte) string {
	if c.conn == nil {
		conn, err := net.Dial("tcp", c.addr)
		if err != nil {
			time.Sleep(10 * time.Millisecond)
			return "refused"
		}
		c.conn = conn
		c.replies = bufio.NewReaderSize(conn, 1<<16)
	}

	// If either fails, so does the read.
	_ = c.conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = c.conn.Write(request)
	reply, err := http.ReadResponse(c.replies, nil)
	if err == nil {
		_, err = io.Copy(io.Discard, reply.Body)
		_ = reply.Body.Close()
	}
	if err != nil || reply.Close {
		_ = c.conn.Close()
		c.conn = nil
	}
	switch {
	case err != nil:
		return "broken"
	case reply.StatusCode != http.StatusOK:
		return fmt.Sprint(reply.StatusCode)
	}
	return ""
}

func (r *recorder) add(sent time.Time, fault string) {
	took := time.Since(sent)
	r.Lock()
	defer r.Unlock()
	if fault != "" {
		r.failed[fault]++
		return
	}
	r.millis = append(r.millis, took.Seconds()*1000)
}

func (r *recorder) print(took time.Duration) {
	slices.Sort(r.millis)
	summary := map[string]any{"ok": len(r.millis), "failed": r.failed, "rate": float64(len(r.millis)) / took.Seconds()}
	if n := len(r.millis); n > 0 {
		summary["p50"] = r.millis[n/2]
		summary["p99"] = r.millis[n*99/100]
	}
	if err := json.NewEncoder(os.Stdout).Encode(summary); err != nil {
		log.Fatal(err)
	}
}
