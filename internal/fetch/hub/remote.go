package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/internal/fetch/download"
)

var (
	errNoRevision = errors.New("the repository has no such branch, tag or commit")
	etagSyntax    = regexp.MustCompile(`^\w[\w.=+-]{0,127}$`)
)

// A remote speaks to the hub.
type remote struct {
	endpoint  string
	token     func() string // asked for each request, since a saved token may be renewed at any time
	offline   bool
	headLimit download.Limit
	http      *download.Client
}

// metadata is what the hub says of a file.
type metadata struct {
	commit string
	etag   string // the digest of the content
	source download.Source
}

// RoundTrip adds the token to requests for the endpoint alone. Left to itself, net/http
// would carry it through a redirect to a subdomain or to another port.
func (r *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Accept-Encoding", "identity") // or the size would be that of the compressed file
	if token := r.token(); token != "" && r.isEndpoint(req.URL) {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return http.DefaultTransport.RoundTrip(req)
}

func (r *remote) isEndpoint(address *url.URL) bool {
	hub, err := url.Parse(r.endpoint)
	return err == nil && address.Scheme == hub.Scheme && address.Host == hub.Host
}

func (r *remote) url(f file, revision string) string {
	path := url.URL{Path: "/" + f.path}
	return r.endpoint + "/" + f.repo + "/resolve/" + url.PathEscape(revision) + path.EscapedPath()
}

// head asks for a file's metadata. For an absent file it gives the commit too, if the hub names it.
func (r *remote) head(ctx context.Context, f file, revision string) (metadata, error) {
	if r.offline {
		return metadata{}, fmt.Errorf("not in the cache, and %w: HF_HUB_OFFLINE is set, or TRANSFORMERS_OFFLINE", ErrUnreachable)
	}
	var meta metadata
	err := r.http.Retry(ctx, func() (_ bool, err error) {
		meta, err = r.headOnce(ctx, f, revision)
		return false, err
	})
	return meta, markUnreachable(err)
}

func (r *remote) headOnce(ctx context.Context, f file, revision string) (metadata, error) {
	// With X-Linked-Size the hub has described a large file, and points to its CDN.
	follow := func(redirect *http.Response) bool { return redirect.Header.Get("X-Linked-Size") == "" }
	resp, err := r.http.Head(ctx, r.url(f, revision), r.headLimit, follow) //nolint:bodyclose // Head has closed it
	if err != nil {
		return metadata{}, err
	}

	commit := firstHeader(resp, "X-Repo-Commit")
	if !sha1Syntax.MatchString(commit) {
		commit = ""
	}
	code := cmp.Or(resp.Header.Get("X-Error-Code"), "EntryNotFound") // a mirror may send none
	if resp.StatusCode == http.StatusNotFound && code == "EntryNotFound" {
		return metadata{commit: commit}, absentError{}
	}
	if resp.StatusCode >= http.StatusBadRequest {
		return metadata{}, r.refusal(resp)
	}

	etag := cmp.Or(firstHeader(resp, "X-Linked-Etag"), resp.Header.Get("ETag"))
	etag = strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)
	if commit == "" || !etagSyntax.MatchString(etag) {
		return metadata{}, fmt.Errorf("%s does not answer as a Hugging Face hub does, "+
			"with a commit in X-Repo-Commit and a digest in ETag: check HF_ENDPOINT and any proxy", resp.Request.URL.Host)
	}

	source := download.Source{URL: r.url(f, commit), Size: resp.ContentLength, Fixed: true}
	if location, err := resp.Location(); err == nil {
		source.Redirect = location.String()
		source.Size = -1
	}
	if size, err := strconv.ParseUint(firstHeader(resp, "X-Linked-Size"), 10, 63); err == nil {
		source.Size = int64(size)
	}
	return metadata{commit: commit, etag: etag, source: source}, nil
}

// refusal explains a status that is neither a file nor its absence. For a file, the result is nil.
func (r *remote) refusal(resp *http.Response) error {
	if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusPartialContent {
		return nil
	}
	answer := fmt.Sprintf("%s answered %d", resp.Request.URL.Host, resp.StatusCode)
	access := "set HF_TOKEN"
	if r.token() != "" {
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
		return fmt.Errorf("the repository does not exist or is not open to you (%s): "+
			"check its name and, if it is private, %s", answer, access)
	}
	return download.StatusError(resp)
}

// firstHeader returns a header from the first answer that has it, in a chain of redirects.
func firstHeader(resp *http.Response, name string) (value string) {
	for ; resp != nil; resp = resp.Request.Response {
		value = cmp.Or(resp.Header.Get(name), value)
	}
	return value
}

// markUnreachable wraps an outage in ErrUnreachable, and returns any other error as it is.
func markUnreachable(err error) error {
	if download.IsOutage(err) {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return err
}
