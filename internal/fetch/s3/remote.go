package s3

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/tutti-gateway/tutti/internal/fetch/download"
	"github.com/tutti-gateway/tutti/internal/fetch/progress"
)

const (
	// emptyPayload is the SHA-256 digest of a request with no body.
	emptyPayload = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	// maxPageBytes is more than a page of a thousand of the longest keys takes.
	maxPageBytes = 16 << 20
	// maxObjects bounds the memory that naming the wrong folder can take.
	maxObjects = 200_000
)

var silence = download.Limit{Duration: 10 * time.Second}

// firstPause is a variable so that tests need not wait.
var firstPause = 500 * time.Millisecond

// A remote makes the requests to one bucket: HeadObject, GetObject and ListObjectsV2.
type remote struct {
	bucketName // with the endpoint of the settings, if the reference has none
	settings   *settings
	http       *download.Client
	transport  *http.Transport
	base       string // what the URLs of requests start with, until RoundTrip puts them in the bucket's region

	mu     sync.Mutex
	region string
}

func newRemote(name bucketName, s *settings, progress io.Writer, awaitNetwork bool) *remote {
	client, ok := s.http.(*awshttp.BuildableClient) // which has the authorities of AWS_CA_BUNDLE
	if !ok {
		client = awshttp.NewBuildableClient()
	}
	r := &remote{bucketName: name, settings: s, transport: client.GetTransport(), base: s.address(name, s.region), region: s.region}
	r.http = &download.Client{
		Transport:    r,
		Refusal:      r.refusal,
		Silence:      silence,
		FirstPause:   firstPause,
		Progress:     progress,
		AwaitNetwork: awaitNetwork,
	}
	return r
}

// RoundTrip signs a request to the bucket, and makes it again if the answer says that the bucket is in another region.
// A request that was redirected to another place is not signed.
func (r *remote) RoundTrip(req *http.Request) (*http.Response, error) {
	rest, toBucket := strings.CutPrefix(req.URL.String(), r.base)
	if !toBucket {
		return r.transport.RoundTrip(req)
	}
	r.mu.Lock()
	region := r.region
	r.mu.Unlock()
	resp, err := r.send(req, rest, region)
	if err != nil {
		return nil, err
	}

	actual := resp.Header.Get("X-Amz-Bucket-Region")
	if resp.StatusCode < http.StatusMultipleChoices || actual == region || !hostLabel.MatchString(actual) {
		return resp, nil
	}
	_ = resp.Body.Close() // it was not read
	r.mu.Lock()
	r.region = actual
	r.mu.Unlock()
	return r.send(req, rest, actual)
}

// send makes a request in a region. rest is what its URL has after that of the bucket.
func (r *remote) send(req *http.Request, rest, region string) (*http.Response, error) {
	signed, err := http.NewRequestWithContext(req.Context(), req.Method, r.settings.address(r.bucketName, region)+rest, nil)
	if err != nil {
		return nil, errors.New("the region is not valid")
	}
	signed.Header = req.Header.Clone()
	credentials, err := r.settings.credentials(req.Context())
	if err == nil && credentials.HasKeys() {
		err = sign(signed, credentials, region)
	}
	if err != nil {
		return nil, err
	}
	// An object that was stored with a Content-Encoding must come as it is. Proxies change this header, so it is not signed.
	signed.Header.Set("Accept-Encoding", "identity")
	return r.transport.RoundTrip(signed)
}

func sign(req *http.Request, credentials aws.Credentials, region string) error {
	req.Header.Set("X-Amz-Content-Sha256", emptyPayload)
	signer := v4.NewSigner(func(options *v4.SignerOptions) { options.DisableURIPathEscaping = true })
	return signer.SignHTTP(req.Context(), credentials, req, emptyPayload, "s3", region, time.Now())
}

func (r *remote) objectURL(key string) string { return r.base + httpbinding.EscapePath(key, false) }

// source returns one version of an object, for the downloader.
func (r *remote) source(o object) download.Source {
	return download.Source{URL: r.objectURL(o.Key), Size: o.Size, Fixed: true, ETag: `"` + o.ETag + `"`}
}

// ask makes one try at finding out what the bucket has at a key. It asks for an object first, which needs no right to list.
func (r *remote) ask(ctx context.Context, key string) (listing, error) {
	found := listing{Key: key, Asked: time.Now()}
	// Within a request, a failure to get them would pass for one of the network.
	if _, err := r.settings.credentials(ctx); err != nil {
		return found, err
	}
	var headErr error
	if key != "" {
		found.Objects, headErr = r.head(ctx, key)
		if _, refused := errors.AsType[*refusal](headErr); headErr != nil && !refused {
			return found, headErr
		}
		if found.isFile() && found.Objects[0].Size > 0 { // an empty object may mark a folder
			return found, nil
		}
	}

	below, err := r.list(ctx, prefixOf(key))
	switch isSettled := key != "" && headErr == nil; {
	case isSettled && isDenial(err):
		return found, nil
	case err != nil: // which says more than that of a HEAD, whose answer has no body
		return found, err
	case len(below) > 0:
		found.Objects = below
		return found, nil
	}
	return found, headErr
}

// head returns the object at a key, or none.
func (r *remote) head(ctx context.Context, key string) ([]object, error) {
	resp, err := r.http.Head(ctx, r.objectURL(key), silence, nil) //nolint:bodyclose // Head has closed it
	if err != nil || resp.StatusCode == http.StatusNotFound {
		return nil, err
	}
	if err := r.refusal(resp); err != nil {
		return nil, err
	}
	o := object{Key: key, ETag: unquote(resp.Header.Get("ETag")), Size: resp.ContentLength}
	if o.ETag == "" || o.Size < 0 {
		return nil, &refusal{text: resp.Request.URL.Host + " does not tell the object's size and ETag, as S3 does"}
	}
	return []object{o}, nil
}

// A page is an answer to ListObjectsV2.
type page struct {
	XMLName               xml.Name `xml:"ListBucketResult"`
	Contents              []object
	EncodingType          string
	IsTruncated           bool
	NextContinuationToken string
}

// list returns the objects whose keys have a prefix, in order.
func (r *remote) list(ctx context.Context, prefix string) ([]object, error) {
	var objects []object
	query := url.Values{"list-type": {"2"}, "encoding-type": {"url"}, "prefix": {prefix}}
	for {
		body, err := r.http.Read(ctx, r.base+"?"+strings.ReplaceAll(query.Encode(), "+", "%20"), maxPageBytes)
		if err != nil {
			return nil, err
		}
		var p page
		if xml.Unmarshal(body, &p) != nil {
			return nil, errors.New("the endpoint does not answer as S3 does")
		}
		objects = append(objects, r.usableObjects(p, prefix)...)
		switch {
		case len(objects) > maxObjects:
			return nil, fmt.Errorf("the folder has more than %d objects: name the one that holds only the models", maxObjects)
		case !p.IsTruncated:
			slices.SortFunc(objects, func(a, b object) int { return compareKey(a, b.Key) })
			return slices.Compact(objects), nil
		case p.NextContinuationToken == "" || p.NextContinuationToken == query.Get("continuation-token"):
			return nil, errors.New("the endpoint lists only a part of the folder")
		}
		query.Set("continuation-token", p.NextContinuationToken)
	}
}

// usableObjects returns the objects of a page whose keys are paths within the folder.
func (r *remote) usableObjects(p page, prefix string) (objects []object) {
	for _, o := range p.Contents {
		if key, err := url.QueryUnescape(o.Key); err == nil && p.EncodingType == "url" {
			o.Key = key
		}
		o.ETag = unquote(o.ETag)
		if o.marksFolder() {
			o = object{Key: o.Key}
		}
		if strings.HasPrefix(o.Key, prefix) && isLocal(strings.TrimSuffix(o.Key, "/")) {
			objects = append(objects, o)
		} else {
			progress.Say(r.http.Progress, "Leaving out the key %q of the bucket %s: it cannot be a file's name", o.Key, r.name)
		}
	}
	return objects
}

func unquote(etag string) string { return strings.Trim(etag, `"`) }
