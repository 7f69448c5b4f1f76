package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	errNoRevision = errors.New("the repository has no such branch, tag or commit")
	etagSyntax    = regexp.MustCompile(`^\w[\w.=+-]{0,127}$`)
)

// A remote speaks to the hub.
type remote struct {
	endpoint    string
	token       string
	offline     bool
	progress    io.Writer
	headTimeout time.Duration // for a file's metadata
	readTimeout time.Duration // for each next byte of its content
}

type metadata struct {
	commit   string
	etag     string
	size     int64 // -1 if the hub does not say
	location string
}

// RoundTrip adds the token to requests for the endpoint alone. Left to itself, net/http
// would carry it through a redirect to a subdomain or to another port.
func (r *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	if hub, err := url.Parse(r.endpoint); err == nil && r.token != "" && req.URL.Scheme == hub.Scheme && req.URL.Host == hub.Host {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+r.token)
	}
	return http.DefaultTransport.RoundTrip(req)
}

func (r *remote) url(f file, revision string) string {
	return r.endpoint + "/" + f.repo + "/resolve/" + url.PathEscape(revision) + (&url.URL{Path: "/" + f.path}).EscapedPath()
}

// head asks for a file's metadata. For an absent file it gives the commit too, if the hub names it.
func (r *remote) head(ctx context.Context, f file, revision string) (metadata, error) {
	if r.offline {
		return metadata{}, fmt.Errorf("not in the cache, and %w: HF_HUB_OFFLINE is set, or TRANSFORMERS_OFFLINE", ErrUnreachable)
	}
	return patiently(ctx, r, func() (metadata, error) { return r.headOnce(ctx, f, revision) })
}

func (r *remote) headOnce(ctx context.Context, f file, revision string) (metadata, error) {
	limited, cancel := context.WithTimeoutCause(ctx, r.headTimeout, silence(r.headTimeout, "HF_HUB_ETAG_TIMEOUT"))
	defer cancel()
	resp, err := r.send(limited, http.MethodHead, r.url(f, revision), "")
	if err != nil {
		return metadata{}, unreachable(ctx, limited, err)
	}
	_ = resp.Body.Close()

	commit := header(resp, "X-Repo-Commit")
	if !sha1Syntax.MatchString(commit) {
		commit = ""
	}
	if resp.StatusCode == http.StatusNotFound && cmp.Or(resp.Header.Get("X-Error-Code"), "EntryNotFound") == "EntryNotFound" {
		return metadata{commit: commit}, absentError{}
	}
	if resp.StatusCode >= http.StatusBadRequest {
		return metadata{}, r.refusal(resp)
	}
	etag := strings.Trim(strings.TrimPrefix(cmp.Or(header(resp, "X-Linked-Etag"), resp.Header.Get("ETag")), "W/"), `"`)
	if commit == "" || !etagSyntax.MatchString(etag) {
		return metadata{}, fmt.Errorf("%s does not answer as a Hugging Face hub does, with a commit in X-Repo-Commit and a digest in ETag: check HF_ENDPOINT and any proxy",
			resp.Request.URL.Host)
	}
	meta := metadata{commit: commit, etag: etag, size: resp.ContentLength, location: r.url(f, commit)}
	if location, err := resp.Location(); err == nil {
		meta.location, meta.size = location.String(), -1
	}
	if size, err := strconv.ParseUint(header(resp, "X-Linked-Size"), 10, 63); err == nil {
		meta.size = int64(size)
	}
	return meta, nil
}

// get writes the bytes of a file from start up to end to w, and returns how many it wrote.
func (r *remote) get(ctx context.Context, w io.Writer, meta metadata, start, end int64) (int64, error) {
	return patiently(ctx, r, func() (int64, error) { return r.getOnce(ctx, w, meta, start, end) })
}

func (r *remote) getOnce(ctx context.Context, w io.Writer, meta metadata, start, end int64) (int64, error) {
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(r.readTimeout, func() { cancel(silence(r.readTimeout, "HF_HUB_DOWNLOAD_TIMEOUT")) })
	defer stall.Stop()

	var span string
	if start > 0 || end != meta.size {
		span = fmt.Sprintf("%d-%d", start, end-1)
	}
	resp, err := r.send(limited, http.MethodGet, meta.location, span)
	if err != nil {
		return 0, unreachable(ctx, limited, err)
	}
	defer func() { _ = resp.Body.Close() }()
	switch {
	case resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent:
		return 0, r.refusal(resp)
	case span != "" && !strings.HasPrefix(resp.Header.Get("Content-Range"), "bytes "+span+"/"):
		return 0, fmt.Errorf("%w: %s does not serve parts of a file", ErrUnreachable, resp.Request.URL.Host)
	}

	var done int64
	for buf := make([]byte, minRange); ; {
		stall.Reset(r.readTimeout)
		n, err := resp.Body.Read(buf)
		stall.Stop() // a slow disk is not a silent hub
		if end >= 0 && start+done+int64(n) > end {
			return done, fmt.Errorf("the hub sent more than the %d bytes that it announced", end-start)
		}
		if _, err := w.Write(buf[:n]); err != nil {
			return done, err
		}
		switch done += int64(n); {
		case start+done == end && err != nil, end < 0 && errors.Is(err, io.EOF):
			return done, nil
		case err != nil:
			return done, unreachable(ctx, limited, err)
		}
	}
}

func (r *remote) send(ctx context.Context, method, location, span string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, location, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "tutti")
	req.Header.Set("Accept-Encoding", "identity") // or the size would be that of the compressed file
	if span != "" {
		req.Header.Set("Range", "bytes="+span)
	}
	client := http.Client{Transport: r, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		switch {
		case len(via) >= 10:
			return errors.New("too many redirects")
		case method == http.MethodHead && next.Response.Header.Get("X-Linked-Size") != "":
			return http.ErrUseLastResponse // the hub has described a large file, and points to its CDN
		}
		return nil
	}}
	resp, err := client.Do(req)
	if full := (*url.Error)(nil); errors.As(err, &full) {
		// The full address may hold a signature.
		return nil, fmt.Errorf("%s: %w", cmp.Or(req.URL.Host, "HF_ENDPOINT"), full.Err)
	}
	return resp, err
}

// refusal explains a status that is neither a file nor its absence.
func (r *remote) refusal(resp *http.Response) error {
	answer := fmt.Sprintf("%s answered %d", resp.Request.URL.Host, resp.StatusCode)
	access := "set HF_TOKEN"
	if r.token != "" {
		access = "check that HF_TOKEN, or the saved token, is valid and has access"
	}
	switch code := resp.Header.Get("X-Error-Code"); {
	case code == "RevisionNotFound":
		return errNoRevision
	case code == "GatedRepo":
		return fmt.Errorf("the repository is gated (%s): accept its terms on the hub, and %s", answer, access)
	case code == "EgressLimitReached":
		return fmt.Errorf("the hub's limit on downloads is used up (%s)", answer)
	case resp.Header.Get("X-Error-Message") == "Access to this resource is disabled.":
		return fmt.Errorf("the hub has disabled the repository (%s)", answer)
	case code == "RepoNotFound", resp.StatusCode == http.StatusUnauthorized, resp.StatusCode == http.StatusForbidden:
		return fmt.Errorf("the repository does not exist or is not open to you (%s): check its name and, if it is private, %s", answer, access)
	case resp.StatusCode == http.StatusRequestTimeout, resp.StatusCode == http.StatusTooManyRequests, resp.StatusCode >= http.StatusInternalServerError:
		return busyError{answer, resp.Header}
	}
	return errors.New(answer)
}

// header returns a header from the first answer that has it, in a chain of redirects.
func header(resp *http.Response, name string) (value string) {
	for ; resp != nil; resp = resp.Request.Response {
		value = cmp.Or(resp.Header.Get(name), value)
	}
	return value
}

// unreachable turns a failed exchange into ErrUnreachable, unless it is the caller who gave up.
// The cause is not wrapped, so that it cannot pass for the caller's deadline or for an absent file.
func unreachable(caller, limited context.Context, err error) error {
	if caller.Err() != nil {
		return caller.Err()
	}
	return fmt.Errorf("%w: %s", ErrUnreachable, cmp.Or(context.Cause(limited), err).Error())
}

func silence(d time.Duration, variable string) error {
	return fmt.Errorf("nothing came for %s (%s sets that limit)", d, variable)
}
