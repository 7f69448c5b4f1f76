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
	// Redirect, if not empty, is where URL redirected to earlier. Such an address is signed and expires,
	// so it is dropped at its first failure.
	Redirect string
	// Size is -1 if it is not known.
	Size int64
	// Fixed says that the content at URL never changes. Otherwise a download resumes only if the server
	// confirms, by If-Range, that the file is the same.
	Fixed bool
	// ETag, if not empty, is sent as If-Match. It fixes the content of a URL that would otherwise be free to change.
	ETag string

	validator string // the If-Range that stands for the content that has been written so far
}

// File writes a whole source to an empty file, and reports the size of the file to onProgress as it grows. A download
// that breaks off resumes where the server allows it, and otherwise starts again.
func (c *Client) File(ctx context.Context, source *Source, file *os.File, onProgress func(written int64)) error {
	out := &fileWriter{file: file, onProgress: onProgress}
	var furthest int64
	err := c.Retry(ctx, func() (bool, error) {
		err := c.getRemainder(ctx, source, out)
		advanced := out.written > furthest
		furthest = max(furthest, out.written)
		return advanced, err
	})
	if IsOutage(err) && furthest > 0 {
		return fmt.Errorf("the download broke off after %d bytes and was discarded: %w", furthest, err)
	}
	return err
}

// getRemainder makes one attempt at the bytes that a file still lacks.
func (c *Client) getRemainder(ctx context.Context, source *Source, out *fileWriter) error {
	header := http.Header{}
	canResume := source.Fixed || source.validator != ""
	resumes := canResume && out.written > 0 && source.Size > 0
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

		// The server sends the whole file.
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

// Probe checks that a download could start. The request is a GET, since a signed address is good for one method.
func (c *Client) Probe(ctx context.Context, source *Source) error {
	return c.Retry(ctx, func() (bool, error) {
		return false, c.get(ctx, source, http.Header{}, func(*http.Response) error { return nil })
	})
}

// Read makes one try at a document of at most limit bytes, such as a listing. The caller passes it to Retry.
func (c *Client) Read(ctx context.Context, address string, limit int64) (body []byte, _ error) {
	err := c.get(ctx, &Source{URL: address}, http.Header{}, func(resp *http.Response) (err error) {
		body, err = io.ReadAll(io.LimitReader(resp.Body, limit+1))
		if err != nil {
			return readError{err}
		}
		if int64(len(body)) > limit {
			return fmt.Errorf("%s sent more than %d bytes", resp.Request.URL.Host, limit)
		}
		return nil
	})
	return body, err
}

// get makes one GET request under the limit on silence, and passes the response to read unless it is a refusal.
func (c *Client) get(ctx context.Context, source *Source, header http.Header, read func(*http.Response) error) error {
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.Silence.Duration, func() { cancel(c.Silence.exceeded()) })
	defer watchdog.Stop()

	if source.ETag != "" {
		header.Set("If-Match", source.ETag)
	}
	redirect := source.Redirect
	source.Redirect = ""
	resp, err := c.send(limited, http.MethodGet, cmp.Or(redirect, source.URL), header, nil)
	if err != nil {
		return c.asOutage(ctx, limited, err)
	}
	defer func() { _ = resp.Body.Close() }() // the body was only read

	if err := c.Refusal(resp); err != nil {
		if redirect != "" && !IsOutage(err) {
			return c.get(ctx, source, header, read) // from the URL itself
		}
		return err
	}

	resp.Body = watchedBody{ReadCloser: resp.Body, watchdog: watchdog, silence: c.Silence.Duration}
	err = read(resp)
	if broken, ok := errors.AsType[readError](err); ok {
		return c.asOutage(ctx, limited, fmt.Errorf("%s: %w", resp.Request.URL.Host, broken.error))
	}
	if err == nil {
		source.Redirect = redirect
	}
	return err
}

// hasRange reports whether a response holds exactly the bytes from start up to end.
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
