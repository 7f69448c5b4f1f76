package steps

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/download"
	"github.com/tutti-gateway/tutti/internal/fetch/filelock"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/step/needs"
)

// maxSilence is how long a server may send nothing before its download is given up.
const maxSilence = time.Minute

var (
	placeholderPattern = regexp.MustCompile(`^<[^<>]*>$`)
	schemePattern      = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+)://|^(?i:file):`)
	extensionPattern   = regexp.MustCompile(`^\.\w{1,16}$`)
	drivePattern       = regexp.MustCompile(`^/[A-Za-z]:`)
)

// locate turns the value of a key such as modelUri into what a Site finds: a path, or an hf:// or s3:// reference.
// An http(s) URL is downloaded first, once, but never for a mere check.
func locate(ctx context.Context, site *dag.Site, key, uri string) (string, error) {
	if uri == "" {
		return "", dag.KeyErrorf(key, "it is empty")
	}
	if files.IsRemote(uri) || !schemePattern.MatchString(uri) {
		return uri, refusePlaceholder(key, uri)
	}
	u, err := url.Parse(uri)
	if err != nil {
		return "", dag.KeyErrorf(key, "it is not a valid URL: %w", errors.Unwrap(err))
	}
	switch u.Scheme {
	case "file":
		return localPath(key, u)
	case "http", "https":
		file, err := localCopy(ctx, u, !site.CheckOnly)
		if err != nil {
			return "", dag.KeyErrorf(key, "%s: %w", redacted(u), err)
		}
		return file, nil
	}
	return "", dag.KeyErrorf(key, "%s:// is not supported: use a path, or a file:, hf://, s3://, http:// or https:// URL", u.Scheme)
}

// refusePlaceholder refuses what `tutti config` writes in place of a path, such as <path_to_model>.
func refusePlaceholder(key, path string) error {
	if placeholderPattern.MatchString(path) {
		return dag.KeyErrorf(key, "%s is a placeholder: put the path of your file in its place", path)
	}
	return nil
}

// localPath returns the path in a file: URI.
func localPath(key string, u *url.URL) (string, error) {
	switch {
	case u.Host != "" && u.Host != "localhost":
		return "", dag.KeyErrorf(key, "a file: URI cannot name the host %q: an absolute path has three slashes, as in file:///models/a",
			u.Host)
	case u.Opaque != "":
		return url.PathUnescape(u.Opaque)
	case drivePattern.MatchString(u.Path):
		return filepath.FromSlash(u.Path[1:]), nil
	}
	return filepath.FromSlash(u.Path), nil
}

// redacted returns a URL without the parts that may hold a secret.
func redacted(u *url.URL) string { return u.Scheme + "://" + u.Host + u.EscapedPath() }

// localCopy returns the path of a URL's local copy, and downloads it first if it is missing and fetch is set.
// The copy keeps the URL's file extension, which may say how it is read.
func localCopy(ctx context.Context, u *url.URL, fetch bool) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(u.String()))
	name := hex.EncodeToString(sum[:16]) + extensionPattern.FindString(strings.ToLower(path.Ext(u.Path)))
	file := filepath.Join(cache, "tutti", "downloads", name)
	if _, err := os.Stat(file); err == nil {
		return file, nil
	}
	if !fetch {
		noteDownload(ctx, u)
		return "", dag.Errorf(dag.Unavailable, "it is not downloaded until it is first served or run")
	}
	return file, downloadOnce(ctx, u, file)
}

// downloadOnce makes file a copy of the URL, unless another process does so first. The file appears only when whole.
func downloadOnce(ctx context.Context, u *url.URL, file string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return err
	}
	unlock, err := filelock.Lock(ctx, file+".lock", nil)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Stat(file); err == nil {
		return nil
	}

	slog.Info("downloading", "url", redacted(u), "to", file)
	part, err := os.Create(file + ".incomplete")
	if err != nil {
		return err
	}
	if err := errors.Join(downloadTo(ctx, u, part), part.Close()); err != nil {
		_ = os.Remove(part.Name()) // the next try overwrites it anyway
		return err
	}
	return os.Rename(part.Name(), file)
}

// newDownloader returns the client for one URL.
func newDownloader() *download.Client {
	return &download.Client{Silence: download.Limit{Duration: maxSilence}, Refusal: checkResponse}
}

// checkResponse returns why a response is not the file, or nil.
func checkResponse(resp *http.Response) error {
	switch {
	case resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent:
		return download.StatusError(resp)
	case strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html"):
		return errors.New("the server answered with a web page: give the URL of the file itself")
	}
	return nil
}

func downloadTo(ctx context.Context, u *url.URL, file *os.File) error {
	err := newDownloader().File(ctx, &download.Source{URL: u.String(), Size: -1}, file, func(int64) {})
	if download.IsOutage(err) {
		return dag.Errorf(dag.Unavailable, "%w", err)
	}
	return err
}

// noteDownload has tutti doctor ask the server for a file that is not downloaded yet.
func noteDownload(ctx context.Context, u *url.URL) {
	needs.Note(ctx, needs.Program{Name: "download", Which: u.String(), Try: func(ctx context.Context) (string, error) {
		if err := newDownloader().Probe(ctx, &download.Source{URL: u.String(), Size: -1}); err != nil {
			return "", fmt.Errorf("%s: %w", redacted(u), err)
		}
		return redacted(u) + " is there, and tutti pull downloads it", nil
	}})
}
