// Package download gets files over HTTP, and carries on where the network or the server fails for a while.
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

// A Client is safe for concurrent use. Its errors name hosts and never a whole address, which may hold a signature.
type Client struct {
	// Transport defaults to that of net/http.
	Transport http.RoundTripper
	// Refusal returns the error that a response to a GET stands for, or nil if its body is the file.
	Refusal func(*http.Response) error
	// Silence limits the wait for each next byte of a file.
	Silence Limit
	// FirstPause is about how long the first retry waits. It defaults to half a second, and each later pause doubles.
	FirstPause time.Duration
	// Progress, if not nil, is told of retries.
	Progress io.Writer
	// AwaitNetwork has the first connection retried too. Otherwise a client that has never had one takes the machine to
	// have no network, and gives its error at once.
	AwaitNetwork bool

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

// Head makes one HEAD request, and returns its response with the body closed.
func (c *Client) Head(ctx context.Context, address string, limit Limit, follow Follow) (*http.Response, error) {
	limited, cancel := context.WithTimeoutCause(ctx, limit.Duration, limit.exceeded())
	defer cancel()
	resp, err := c.send(limited, http.MethodHead, address, nil, follow)
	if err != nil {
		return nil, c.outage(ctx, limited, err)
	}
	return resp, resp.Body.Close()
}

func (c *Client) send(ctx context.Context, method, address string, header http.Header, follow Follow) (*http.Response, error) {
	req, err := http.NewRequestWithContext(c.noteConnections(ctx), method, address, nil)
	if err != nil {
		return nil, errors.New("the address is not a valid URL")
	}
	if header != nil {
		req.Header = header
	}
	req.Header.Set("User-Agent", "tutti")
	client := http.Client{Transport: c.Transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		next.Header.Del("Referer") // it would show the next host the query of the last, which may be a token
		switch {
		case len(via) >= maxRedirects:
			return errors.New("too many redirects")
		case follow != nil && !follow(next.Response):
			return http.ErrUseLastResponse
		}
		return nil
	}}
	resp, err := client.Do(req)
	if full, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("%s: %w", cmp.Or(req.URL.Host, "the address has no host"), full.Err)
	}
	if err == nil {
		c.gaveUp.Store(false)
	}
	return resp, err
}

func (c *Client) noteConnections(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { c.connected.Store(true) },
		ConnectDone: func(_, _ string, err error) {
			if err == nil {
				c.connected.Store(true)
			}
		},
	})
}

// outage turns a failed exchange into an Outage, unless it is the caller who gave up.
func (c *Client) outage(caller, limited context.Context, err error) error {
	if caller.Err() != nil {
		return caller.Err()
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	noNetwork := c.gaveUp.Load() || !c.AwaitNetwork && !c.connected.Load()
	return &Outage{reason: cmp.Or(context.Cause(limited), err).Error(), lasting: untrusted || noNetwork}
}
