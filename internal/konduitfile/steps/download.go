package steps

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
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
	"github.com/tutti-gateway/tutti/internal/filelock"
	"github.com/tutti-gateway/tutti/internal/hub"
)

// maxSilence is how long a server may send nothing before its download is given up.
const maxSilence = time.Minute

var (
	placeholder = regexp.MustCompile(`^<[^<>]*>$`)
	scheme      = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+)://|^(?i:file):`)
	ending      = regexp.MustCompile(`^\.\w{1,16}$`)
	drive       = regexp.MustCompile(`^/[A-Za-z]:`)
)

// locate turns the value of a key such as modelUri into what a Site finds: a path or an hf:// reference.
// An http(s) URL is downloaded first, once, but never for a mere check.
func locate(ctx context.Context, site *dag.Site, key, uri string) (string, error) {
	if uri == "" {
		return "", dag.KeyErrorf(key, "it is empty")
	}
	if hub.IsRef(uri) || !scheme.MatchString(uri) {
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
		file, err := cached(ctx, u, !site.CheckOnly)
		if err != nil {
			return "", dag.KeyErrorf(key, "%s: %w", public(u), err)
		}
		return file, nil
	}
	return "", dag.KeyErrorf(key, "%s:// is not supported: use a path, or a file:, hf://, http:// or https:// URL", u.Scheme)
}

func refusePlaceholder(key, path string) error {
	if placeholder.MatchString(path) {
		return dag.KeyErrorf(key, "%s is a placeholder: put the path of your file in its place", path)
	}
	return nil
}

func localPath(key string, u *url.URL) (string, error) {
	switch {
	case u.Host != "" && u.Host != "localhost":
		return "", dag.KeyErrorf(key, "a file: URI cannot name the host %q: an absolute path has three slashes, as in file:///models/a", u.Host)
	case u.Opaque != "":
		return url.PathUnescape(u.Opaque)
	case drive.MatchString(u.Path):
		return filepath.FromSlash(u.Path[1:]), nil
	}
	return filepath.FromSlash(u.Path), nil
}

// public returns a URL without the parts that may hold a secret.
func public(u *url.URL) string { return u.Scheme + "://" + u.Host + u.EscapedPath() }

// cached returns the path of a URL's copy, which keeps the ending that may say how it is read.
func cached(ctx context.Context, u *url.URL, fetch bool) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(u.String()))
	file := filepath.Join(cache, "tutti", "downloads", hex.EncodeToString(sum[:16])+ending.FindString(strings.ToLower(path.Ext(u.Path))))
	if _, err := os.Stat(file); err == nil {
		return file, nil
	}
	if !fetch {
		return "", dag.Errorf(dag.Unavailable, "it is not downloaded until it is first served or run")
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return "", err
	}
	unlock, err := filelock.Lock(ctx, file+".lock", nil)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(file); err == nil {
		return file, nil
	}
	slog.Info("downloading", "url", public(u), "to", file)
	part, err := os.Create(file + ".incomplete")
	if err != nil {
		return "", err
	}
	if err := errors.Join(download(ctx, u, part), part.Close()); err != nil {
		_ = os.Remove(part.Name()) // the next try overwrites it anyway
		return "", err
	}
	return file, os.Rename(part.Name(), file)
}

func download(ctx context.Context, u *url.URL, to io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("the server sent nothing for %s", maxSilence)) })
	defer silence.Stop()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return dag.Errorf(dag.Unavailable, "%w", errors.Unwrap(err)) // the outer error quotes the whole URL
	}
	defer func() { _ = resp.Body.Close() }() // it was only read
	switch {
	case resp.StatusCode >= http.StatusInternalServerError:
		return dag.Errorf(dag.Unavailable, "the server answered %s", resp.Status)
	case resp.StatusCode != http.StatusOK:
		return fmt.Errorf("the server answered %s", resp.Status)
	case strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html"):
		return errors.New("the server answered with a web page: give the URL of the file itself")
	}
	if _, err := io.Copy(io.MultiWriter(to, watchdog{silence}), resp.Body); err != nil {
		return dag.Errorf(dag.Unavailable, "the download broke off and was discarded: %w", err)
	}
	return nil
}

// watchdog puts its timer off with each write.
type watchdog struct{ *time.Timer }

func (w watchdog) Write(p []byte) (int, error) {
	w.Reset(maxSilence)
	return len(p), nil
}
