package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

// A Source is a file on a server. The client updates it, so it is for one call at a time.
type Source struct {
	URL string
	// Shortcut, if not empty, is where URL redirected to earlier. Such an address is signed and expires,
	// so it is dropped at its first failure.
	Shortcut string
	// Size is -1 if it is not known.
	Size int64
	// Fixed says that the content at URL never changes. Otherwise a download resumes only with the server's word for that.
	Fixed bool

	validator string // the If-Range that stands for the content that has been written so far
}

// File writes a whole source to an empty file, and tells arrived how many bytes that holds.
// A download that breaks off resumes where the server allows it, and otherwise starts again.
func (c *Client) File(ctx context.Context, source *Source, file *os.File, arrived func(int64)) error {
	out := &fileWriter{file: file, arrived: arrived}
	var furthest int64
	err := c.Retry(ctx, func() (bool, error) {
		err := c.rest(ctx, source, out)
		advanced := out.written > furthest
		furthest = max(furthest, out.written)
		return advanced, err
	})
	if IsOutage(err) && furthest > 0 {
		return fmt.Errorf("the download broke off after %d bytes and was discarded: %w", furthest, err)
	}
	return err
}

// rest makes one try at what a file still lacks.
func (c *Client) rest(ctx context.Context, source *Source, out *fileWriter) error {
	header := http.Header{}
	resumes := out.written > 0 && source.Size > 0 && (source.Fixed || source.validator != "")
	if resumes {
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", out.written, source.Size-1))
	}
	if resumes && !source.Fixed {
		header.Set("If-Range", source.validator)
	}
	return c.get(ctx, source, header, func(resp *http.Response) error {
		if resp.StatusCode == http.StatusPartialContent {
			if !resumes || !hasRange(resp, out.written, source.Size) {
				return fmt.Errorf("%s sent another part of the file than was asked for", resp.Request.URL.Host)
			}
			return copyBody(out, resp.Body, source.Size-out.written)
		}
		if !source.Fixed {
			source.Size = resp.ContentLength
			source.validator = validator(resp)
		}
		if err := out.rewind(); err != nil {
			return err
		}
		return copyBody(out, resp.Body, source.Size)
	})
}

// Range writes the bytes of a Fixed source from start up to end.
func (c *Client) Range(ctx context.Context, source *Source, w io.Writer, start, end int64) error {
	out := &countingWriter{Writer: w}
	return c.Retry(ctx, func() (bool, error) {
		from := start + out.written
		header := http.Header{}
		whole := from == 0 && end == source.Size
		if !whole {
			header.Set("Range", fmt.Sprintf("bytes=%d-%d", from, end-1))
		}
		err := c.get(ctx, source, header, func(resp *http.Response) error {
			if !whole && !hasRange(resp, from, end) {
				return &Outage{reason: resp.Request.URL.Host + " does not serve parts of a file", lasting: true}
			}
			return copyBody(out, resp.Body, end-from)
		})
		return start+out.written > from, err
	})
}

// Probe makes sure that a download could start. It asks with GET, since a signed address is good for one method.
func (c *Client) Probe(ctx context.Context, source *Source) error {
	return c.Retry(ctx, func() (bool, error) {
		return false, c.get(ctx, source, http.Header{}, func(*http.Response) error { return nil })
	})
}

// get passes a response that is no refusal to read.
func (c *Client) get(ctx context.Context, source *Source, header http.Header, read func(*http.Response) error) error {
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.Silence.Duration, func() { cancel(c.Silence.exceeded()) })
	defer watchdog.Stop()

	shortcut := source.Shortcut
	source.Shortcut = ""
	resp, err := c.send(limited, http.MethodGet, cmp.Or(shortcut, source.URL), header, nil)
	if err != nil {
		return c.outage(ctx, limited, err)
	}
	defer func() { _ = resp.Body.Close() }() // it was only read
	if err := c.Refusal(resp); err != nil {
		if shortcut != "" && !IsOutage(err) {
			return c.get(ctx, source, header, read)
		}
		return err
	}
	resp.Body = watchedBody{resp.Body, watchdog, c.Silence.Duration}
	err = read(resp)
	if broken, ok := errors.AsType[brokenBody](err); ok {
		return c.outage(ctx, limited, fmt.Errorf("%s: %w", resp.Request.URL.Host, broken.error))
	}
	if err == nil {
		source.Shortcut = shortcut
	}
	return err
}

func hasRange(resp *http.Response, start, end int64) bool {
	return strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-%d/", start, end-1))
}

// validator returns what If-Range may hold for a response, or "". A weak ETag does not vouch for the bytes.
func validator(resp *http.Response) string {
	etag := resp.Header.Get("ETag")
	if strings.HasPrefix(etag, "W/") {
		return ""
	}
	return cmp.Or(etag, resp.Header.Get("Last-Modified"))
}
