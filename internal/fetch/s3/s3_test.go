package s3

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
)

func TestFetchesFilesAndFolders(t *testing.T) {
	const odd = "m/a b+c%20é&?#.txt"
	s := newSite(t, map[string]string{odd: "odd", "m/empty": "", "m/1/x": "one", "m/2/x": "two", "m/3/": "", "m2/y": "beside"})
	_, paths := s.load(odd, "m/empty", "m/1", "m/", "/m//2/./x", "")
	expectContent(t, paths[0], "odd")
	expectContent(t, paths[1], "")
	expectContent(t, paths[2], "x=one")
	expectContent(t, paths[3], "1/x=one", "2/x=two", odd[2:]+"=odd", "empty=")
	expectContent(t, paths[4], "two")
	expectContent(t, paths[5], "m/1/x=one", "m/2/x=two", odd+"=odd", "m/empty=", "m2/y=beside")
	s.expectRequests("GET", "GET "+odd, "GET m/empty", "GET m/1/x", "GET m/2/x", "GET m2/y")
	if filepath.Base(paths[0]) != odd[2:] || filepath.Base(paths[3]) != "m" || !exists(filepath.Join(paths[3], "3")) {
		t.Errorf("the names or the empty folder are lost: %q", paths)
	}

	c := s.client()
	if info, err := c.Stat(t.Context(), s.Ref("m")); err != nil || !slices.Equal(info.Subfolders, []string{"1", "2", "3"}) {
		t.Errorf("got %+v, %v", info, err)
	}
	path, err := c.Fetch(t.Context(), s.Ref("m"), "1", "3")
	if _, absent := c.Fetch(t.Context(), s.Ref("m/1/y")); err != nil || !errors.Is(absent, fs.ErrNotExist) {
		t.Fatal(err, absent)
	}
	expectContent(t, path, "2/x=two", odd[2:]+"=odd", "empty=")
	s.expectRequests("", "HEAD m", "LIST m/")
}

func TestListsAllPages(t *testing.T) {
	s := newSite(t, nil)
	for i := range 1010 {
		s.Put(t, fmt.Sprintf("r/%04d/x", i), "")
	}
	info, err := s.client().Stat(t.Context(), s.Ref("r"))
	if err != nil || len(info.Subfolders) != 1010 {
		t.Errorf("got %d folders, %v", len(info.Subfolders), err)
	}
	s.expectRequests("LIST", "LIST r/", "LIST r/")
}

func TestOnlyWhatHasChangedGetsANewPath(t *testing.T) {
	s := newSite(t, map[string]string{"same": "s", "file": "1", "m/kept": "k", "m/changed": "1", "m/removed": "r"})
	first, before := s.load("same", "file", "m")
	stamp, _ := os.Stat(before[0])
	s.expectRequests("none")
	s.Put(t, "same", "s")
	if state, err := first.Poll(t.Context()); state != "" || err != nil {
		t.Errorf("the same content again polls as %q, %v", state, err)
	}

	s.Put(t, "file", "2")
	s.Put(t, "m/changed", "2")
	s.Put(t, "m/added", "a")
	s.Delete(t, "m/removed")
	if state, err := first.Poll(t.Context()); state == "" || err != nil {
		t.Errorf("a change polls as %q, %v", state, err)
	}
	_, after := s.load("same", "file", "m")
	s.expectRequests("GET", "GET file", "GET m/changed", "GET m/added")
	if now, _ := os.Stat(after[0]); after[0] != before[0] || !filestamp.Same(now, stamp) {
		t.Error("the unchanged file has been touched")
	}
	expectContent(t, after[1], "2")
	expectContent(t, after[2], "added=a", "changed=2", "kept=k")

	// The first client keeps to its reading, and keeps its files until it closes.
	if path, err := first.Fetch(t.Context(), s.Ref("file")); path != before[1] {
		t.Errorf("got %s, %v", path, err)
	}
	expectContent(t, before[1], "1")
	expectContent(t, before[2], "changed=1", "kept=k", "removed=r")
	first.Close()
	if path, err := first.Fetch(t.Context(), s.Ref("same")); path != after[0] { // as a step that was taken over may
		t.Errorf("after Close: %s, %v", path, err)
	}
	expectEntries(t, "copies", 6) // five objects and a folder
	expectEntries(t, "leases", 1)
	expectEntries(t, "trash", 0)
	expectContent(t, after[2], "added=a", "changed=2", "kept=k")
}

func TestRemovesWhatIsDiscardedLongUnusedOrLeftByAKill(t *testing.T) {
	s := newSite(t, map[string]string{"r/1/x": "1", "r/2/x": "2", "old": "o", "recent": "r"})
	first, paths := s.load("r/1/x", "old", "recent")
	first.Close()
	longAgo := time.Now().Add(-maxUnused - time.Hour)
	partial := userCache().path("leases", "killed", "partial")
	if err := errors.Join(os.Chtimes(CopyFolder(paths[1]), longAgo, longAgo), link(paths[0], partial)); err != nil {
		t.Fatal(err)
	}

	c := s.client()
	path, err := c.Fetch(t.Context(), s.Ref("r/2/x"))
	if err != nil || exists(partial) {
		t.Fatalf("got %v, and the partial download is still there: %t", err, exists(partial))
	}
	if _, err := c.Stat(t.Context(), s.Ref("r")); err != nil || CopyFolder(path) != filepath.Dir(filepath.Dir(path)) {
		t.Fatal(err, CopyFolder(path))
	}
	c.Discard(s.Ref("r/1"))
	if err := c.Commit(t.Context()); err != nil {
		t.Fatal(err)
	}
	if exists(paths[0]) || exists(paths[1]) || !exists(paths[2]) {
		t.Errorf("discarded: %t, unused: %t, recent: %t", exists(paths[0]), exists(paths[1]), exists(paths[2]))
	}
}

func TestClientsShareACacheWhileTheBucketChanges(t *testing.T) {
	s := newSite(t, map[string]string{"m/large": strings.Repeat("w", 2<<20)})
	for round := range 4 {
		content := fmt.Sprint(round)
		s.Put(t, "m/small", content)
		var clients sync.WaitGroup
		for range 6 {
			clients.Go(func() {
				c := New(nil)
				defer c.Close()
				path, err := c.Fetch(t.Context(), s.Ref("m"))
				if err := errors.Join(err, c.Commit(t.Context())); err != nil {
					t.Error(err)
				}
				expectContent(t, filepath.Join(path, "small"), content)
			})
		}
		clients.Wait()
	}
	s.expectRequests("GET", "GET m/large", "GET m/small", "GET m/small", "GET m/small", "GET m/small")
	expectEntries(t, "copies", 3)
	expectEntries(t, "leases", 0)
}

func TestTheCacheStandsInForABucketThatIsAway(t *testing.T) {
	s := newSite(t, map[string]string{"file": "1", "m/x": "x", "other": "o"})
	first := s.client()
	if _, err := first.Fetch(t.Context(), s.Ref("absent")); !errors.Is(err, fs.ErrNotExist) || first.Commit(t.Context()) != nil {
		t.Fatal(err)
	}
	_, online := s.load("file", "m")

	// A reading that never loads, as that of a check or a refused reload, leaves the last good one.
	s.Put(t, "file", "2")
	if _, err := s.client().Fetch(t.Context(), s.Ref("file")); err != nil {
		t.Fatal(err)
	}
	s.expectRequests("none")

	check := func(reason string, warnings int) {
		t.Helper()
		c, paths := s.load("file", "m", "m/x")
		if !slices.Equal(paths[:2], online) || len(c.Warnings()) != warnings {
			t.Errorf("got %q with the warnings %q, expected %q", paths, c.Warnings(), online)
		}
		if _, err := c.Fetch(t.Context(), s.Ref("absent")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a key that is known to be absent gives %v", err)
		}
		if err := s.failure(s.Ref("other"), reason); !errors.Is(err, ErrUnreachable) || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a key that the cache does not know gives %v", err)
		}
	}
	t.Setenv(offlineVariable, "1")
	check("TUTTI_S3_OFFLINE is set", 0)
	t.Setenv(offlineVariable, "")
	t.Setenv("HF_HUB_OFFLINE", "1")
	check("HF_HUB_OFFLINE is set", 1)
	s.expectRequests("")

	t.Setenv(offlineVariable, "0")
	s.inject(unavailable)
	check("answered 503", 1)
	s.expectRequests("HEAD file", "HEAD file", "HEAD file", "HEAD file")
	s.proxy.Close()
	check("refused", 1)
}

func TestOldAndNewFilesAreNeverMixed(t *testing.T) {
	s := newSite(t, map[string]string{"graph": "1", "weights": "1"})
	s.load("graph", "weights")
	c := s.client()
	if _, err := c.Stat(t.Context(), s.Ref("weights")); err != nil {
		t.Fatal(err)
	}
	s.Put(t, "graph", "2")
	s.Put(t, "weights", "2")

	t.Run("an outage in the middle of a reading", func(t *testing.T) {
		c := s.client()
		_, err := c.Fetch(t.Context(), s.Ref("graph"))
		s.inject(unavailable)
		defer s.inject(nil)
		if _, outage := c.Fetch(t.Context(), s.Ref("weights")); err != nil || !errors.Is(outage, ErrUnreachable) {
			t.Errorf("got %v and %v", err, outage)
		}
	})
	t.Run("an object that is replaced before its download", func(t *testing.T) {
		t.Setenv("XDG_CACHE_HOME", t.TempDir())
		c.cache = userCache()
		c.lease.cache = c.cache
		if _, err := c.Fetch(t.Context(), s.Ref("weights")); !errors.Is(err, errChanged) {
			t.Errorf("got %v", err)
		}
		expectEntries(t, "copies", 0)
	})
	t.Run("another config that has moved on", func(t *testing.T) {
		s.load("graph")
		t.Setenv(offlineVariable, "1")
		if _, err := s.client().Fetch(t.Context(), s.Ref("weights")); !errors.Is(err, ErrUnreachable) {
			t.Errorf("got %v", err)
		}
	})
}

func TestADownloadResumes(t *testing.T) {
	s := newSite(t, map[string]string{"file": "0123456789"})
	var cut atomic.Bool
	s.inject(func(w http.ResponseWriter, req *http.Request) bool {
		if req.Method != http.MethodGet || cut.Swap(true) {
			return false
		}
		whole := httptest.NewRecorder()
		s.forward.ServeHTTP(whole, req)
		w.Header().Set("Content-Length", "10")
		_, _ = w.Write(whole.Body.Bytes()[:4])
		return true
	})
	_, paths := s.load("file")
	expectContent(t, paths[0], "0123456789")
	s.expectRequests("GET", "GET file", "GET file")
}

func TestADownloadThatFailsIsTriedAgainAndKeepsTheLastReading(t *testing.T) {
	s := newSite(t, map[string]string{"file": "1"})
	first, _ := s.load("file")
	first.Close()
	s.Put(t, "file", "2")
	s.inject(func(w http.ResponseWriter, req *http.Request) bool {
		return req.Method == http.MethodGet && unavailable(w, req)
	})
	c := s.client()
	if _, err := c.Fetch(t.Context(), s.Ref("file")); !errors.Is(err, ErrUnreachable) || c.Err() == nil || c.Commit(t.Context()) != nil {
		t.Fatal(err)
	}
	if state, err := c.Poll(t.Context()); state == "" {
		t.Errorf("a poll finds nothing to do: %v", err)
	}
	s.inject(unavailable)
	_, paths := s.load("file")
	expectContent(t, paths[0], "1")
}

func TestPeekStoresNothing(t *testing.T) {
	s := newSite(t, map[string]string{"file": strings.Repeat("a", 1<<20) + "end"})
	reader, closer, err := s.client().Peek(t.Context(), s.Ref("file"))
	if err != nil {
		t.Fatal(err)
	}
	end := make([]byte, 3)
	if _, err := reader.ReadAt(end, 1<<20); err != nil || string(end) != "end" || closer.Close() != nil {
		t.Errorf("got %q, %v", end, err)
	}
	expectEntries(t, "", 0)
}

func TestDamagedCopiesAreFetchedAgain(t *testing.T) {
	s := newSite(t, map[string]string{"file": "good", "m/state": "good"})
	c, paths := s.load("file", "m")
	if removed, err := c.Evict(s.Ref("file")); removed || err != nil {
		t.Errorf("a sound file: %t, %v", removed, err)
	}
	state := filepath.Join(paths[1], "state")
	later := time.Now().Add(time.Minute)
	err := errors.Join(os.WriteFile(paths[0], []byte("evil"), 0), os.WriteFile(state, []byte("mine"), 0), os.Chtimes(state, later, later))
	if removed, evictErr := c.Evict(s.Ref("file")); !removed || err != nil {
		t.Fatalf("a damaged file: %t, %v, %v", removed, evictErr, err)
	}
	s.Put(t, "m/added", "a")
	_, paths = s.load("file", "m")
	expectContent(t, paths[0], "good")
	expectContent(t, paths[1], "added=a", "state=good")
}

// The real server stores no such keys, though AWS does, so a fault lists them.
func TestNoKeyLeadsOutOfItsFolder(t *testing.T) {
	s := newSite(t, map[string]string{"m/x": "x"})
	s.inject(func(w http.ResponseWriter, req *http.Request) bool {
		if !req.URL.Query().Has("list-type") {
			return false
		}
		listed := httptest.NewRecorder()
		s.forward.ServeHTTP(listed, req)
		var more string
		for _, key := range []string{"m/../../../../../out", "m/..", "m/../", "m//abs", `m/a\..\b`, "/m/y", "other/z", "m/./w"} {
			more += "<Contents><Key>" + key + "</Key><ETag>e</ETag><Size>1</Size></Contents>"
		}
		_, _ = w.Write([]byte(strings.Replace(listed.Body.String(), "<Contents>", more+"<Contents>", 1)))
		return true
	})
	_, paths := s.load("m")
	expectContent(t, paths[0], "x=x")
	s.expectRequests("GET", "GET m/x")
}

func TestAnObjectWithTheNameOfAFolderGivesWay(t *testing.T) {
	all := listing{Objects: []object{{Key: "a"}, {Key: "a-b"}, {Key: "a/x"}, {Key: "c"}}}
	if a := all.narrow("a"); a.isFile() || len(a.Objects) != 1 || !all.narrow("c").isFile() || all.narrow("b").exists() {
		t.Errorf("got %+v", a)
	}
}
