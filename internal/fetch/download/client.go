// Package download is tutti's one downloader. It gets files over HTTP, and carries on where the network or the server
// fails for a while.
//
// Start at Client.File, in get.go. The unit that is retried is a request together with the reading of its body, and
// each retry asks only for the bytes that are missing. A retrying HTTP client would need its count of retries, its
// pauses and its errors all replaced, in more code than the loop in retry.go, which is built on a backoff library.
package download

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"
)

const maxRedirects = 10

// A Client downloads files, and is safe for concurrent use.
// Its errors name hosts and never a whole address, which may hold a signature.
type Client struct {
	// Transport defaults to http.DefaultTransport.
	Transport http.RoundTripper
	// Refusal returns the error that a response to a GET stands for, or nil if its body is the file.
	Refusal func(*http.Response) error
	// Silence limits the wait for each next byte of a file.
	Silence Limit
	// FirstPause is about how long the first retry waits. It defaults to half a second, and each later pause doubles.
	FirstPause time.Duration
	// Progress, if not nil, is told of retries.
	Progress io.Writer
	// AwaitNetwork has the first connection retried too. Otherwise a client that has never connected assumes that the
	// machine has no network, and fails at once.
	AwaitNetwork bool

	// connected says that some connection has been made.
	connected atomic.Bool
	// gaveUp says that retries were used up, and no response has come since. Each further file then gets one try.
	gaveUp atomic.Bool
}

// A Limit is how long a server may send nothing.
type Limit struct {
	Duration time.Duration
	// Setting, if not empty, names what changes the limit.
	Setting string
}

func (l Limit) exceeded() error {
	if l.Setting == "" {
		return fmt.Errorf("nothing came for %s", l.Duration)
	}
	return fmt.Errorf("nothing came for %s (%s sets that limit)", l.Duration, l.Setting)
}

// Follow reports whether a redirect is to be followed.
type Follow func(redirect *http.Response) bool

func (follow Follow) checkRedirect(next *http.Request, via []*http.Request) error {
	next.Header.Del("Referer") // Referer would show the next host the last query, which may hold a token
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	if follow != nil && !follow(next.Response) {
		return http.ErrUseLastResponse
	}
	return nil
}

// Head makes one HEAD request, and returns its response with the body closed.
func (c *Client) Head(ctx context.Context, address string, limit Limit, follow Follow) (*http.Response, error) {
	limited, cancel := context.WithTimeoutCause(ctx, limit.Duration, limit.exceeded())
	defer cancel()
	resp, err := c.send(limited, http.MethodHead, address, nil, follow)
	if err != nil {
		return nil, c.asOutage(ctx, limited, err)
	}
	return resp, resp.Body.Close()
}

// send makes one request and follows its redirects: all of them, if follow is nil.
func (c *Client) send(ctx context.Context, method, address string, header http.Header, follow Follow) (*http.Response, error) {
	req, err := http.NewRequestWithContext(c.traceConnections(ctx), method, address, nil)
	if err != nil {
		return nil, errors.New("the address is not a valid URL")
	}
	if header != nil {
		req.Header = header
	}
	req.Header.Set("User-Agent", "tutti")

	client := http.Client{Transport: c.Transport, CheckRedirect: follow.checkRedirect}
	resp, err := client.Do(req)
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("%s: %w", cmp.Or(req.URL.Host, "the address has no host"), withAddress.Err)
	}
	if err == nil {
		c.gaveUp.Store(false)
	}
	return resp, err
}

// traceConnections returns a context that sets c.connected once a request under it has a connection.
func (c *Client) traceConnections(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { c.connected.Store(true) },
		ConnectDone: func(_, _ string, err error) {
			if err == nil {
				c.connected.Store(true)
			}
		},
	})
}

// asOutage turns a failed exchange into an Outage, unless the caller gave up. limited is the exchange's own context,
// whose cause names the time limit that ended it.
func (c *Client) asOutage(caller, limited context.Context, err error) error {
	if caller.Err() != nil {
		return caller.Err()
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	noNetwork := !c.AwaitNetwork && !c.connected.Load()
	return &Outage{
		reason:  cmp.Or(context.Cause(limited), err).Error(),
		lasting: untrusted || noNetwork || c.gaveUp.Load(),
	}
}
