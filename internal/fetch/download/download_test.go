package download_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/fetch/download"
)

func fetch(t *testing.T, address string) string {
	t.Helper()
	client := &download.Client{
		Silence:    download.Limit{Duration: time.Minute},
		FirstPause: time.Millisecond,
		Refusal: func(resp *http.Response) error {
			if resp.StatusCode >= http.StatusBadRequest {
				return download.StatusError(resp)
			}
			return nil
		},
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "file"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	if err := client.File(t.Context(), &download.Source{URL: address, Size: -1}, file, func(int64) {}); err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(got)
}

// A file with no digest could be joined from two versions, and nothing would show it.
func TestAResumeNeverJoinsTwoVersions(t *testing.T) {
	const first = "0123456789"
	for name, c := range map[string]struct {
		firstTag, laterTag, later, wantRange string
	}{
		"unchanged":    {`"a"`, `"a"`, first, "bytes=6-9"},
		"replaced":     {`"a"`, `"b"`, "abcd", "bytes=6-9"},
		"weak tag":     {`W/"a"`, `W/"a"`, "abcdefghij", ""},
		"no validator": {"", "", "abcdefghij", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if requests.Add(1) == 1 {
					w.Header().Set("ETag", c.firstTag)
					w.Header().Set("Content-Length", strconv.Itoa(len(first)))
					_, _ = w.Write([]byte(first[:6]))
					return
				}
				if got := r.Header.Get("Range"); got != c.wantRange {
					t.Errorf("the second request asked for %q, want %q", got, c.wantRange)
				}
				w.Header().Set("ETag", c.laterTag)
				http.ServeContent(w, r, "", time.Time{}, strings.NewReader(c.later))
			}))
			defer server.Close()
			if got := fetch(t, server.URL); got != c.later {
				t.Errorf("got %q, want %q", got, c.later)
			}
		})
	}
}

func TestARedirectCarriesNoSecret(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte("seen:" + r.Header.Get("Referer") + r.Header.Get("Authorization")))
	}))
	defer other.Close()
	server := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusFound))
	defer server.Close()
	if got := fetch(t, strings.Replace(server.URL, "//", "//me:secret@", 1)+"/m.onnx?token=secret"); got != "seen:" {
		t.Errorf("the other host has %s", got)
	}
}
