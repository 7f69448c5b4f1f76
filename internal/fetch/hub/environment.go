package hub

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/internal/fetch/download"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// firstPause is a variable so that tests need not wait.
var firstPause = 500 * time.Millisecond

// New returns a client that is set up by the environment variables of huggingface_hub.
// Downloads are announced on progress, unless it is nil.
func New(progress io.Writer) *Client {
	userCache := cmp.Or(envPath("XDG_CACHE_HOME"), expandHome("~/.cache"))
	home := cmp.Or(envPath("HF_HOME"), filepath.Join(userCache, "huggingface"))
	r := &remote{
		endpoint:  strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		token:     tokenSource(home),
		offline:   isTrue(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))),
		headLimit: envLimit("HF_HUB_ETAG_TIMEOUT"),
	}
	r.http = &download.Client{
		Transport:  r,
		Refusal:    r.refusal,
		Silence:    envLimit("HF_HUB_DOWNLOAD_TIMEOUT"),
		FirstPause: firstPause,
		Progress:   progress,
	}
	return &Client{
		cache:    cache(cmp.Or(envPath("HF_HUB_CACHE"), envPath("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub"))),
		remote:   r,
		progress: progress,
	}
}

// tokenSource returns a function that gives the current token, or "".
func tokenSource(home string) func() string {
	if isTrue(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
		return func() string { return "" }
	}
	if token := cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")); token != "" {
		return func() string { return strings.TrimSpace(token) }
	}
	path := cmp.Or(envPath("HF_TOKEN_PATH"), filepath.Join(home, "token"))
	return func() string {
		saved, _ := textfile.Read(path, 1<<16) // most users have no token file
		return strings.TrimSpace(string(saved))
	}
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
}

// envPath reads a path as huggingface_hub does: an env file or a manifest leaves ~ and $HOME unexpanded.
func envPath(name string) string {
	return expandHome(os.Expand(os.Getenv(name), func(v string) string { return cmp.Or(os.Getenv(v), "$"+v) }))
}

func expandHome(path string) string {
	inHome := path == "~" || strings.HasPrefix(path, "~/")
	if home, err := os.UserHomeDir(); err == nil && inHome {
		return filepath.Join(home, path[1:])
	}
	return path
}

// envLimit reads a time limit in seconds, which defaults to 10.
func envLimit(name string) download.Limit {
	seconds, err := strconv.ParseFloat(os.Getenv(name), 64)
	if err != nil || !(seconds > 0) { // NaN too
		seconds = 10
	}
	return download.Limit{Duration: time.Duration(min(seconds, 1e6) * float64(time.Second)), Setting: name}
}
