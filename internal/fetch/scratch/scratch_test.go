package scratch

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fill(t *testing.T, parent string) *Place {
	t.Helper()
	p, err := NewFolder(parent)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(p.Path, "weights"), []byte("1"), 0o600))
	return p
}

// abandon releases the lock as the end of its process would.
func abandon(t *testing.T, p *Place) {
	t.Helper()
	must(t, p.lock.Close())
}

func list(t *testing.T, folder string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	must(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestASweepRemovesOnlyWhatDeadProcessesLeft(t *testing.T) {
	parent := t.TempDir()
	live := fill(t, parent)
	for _, name := range []string{prefix + "mine", prefix + "mine" + lockSuffix, prefix + strings.Repeat("A", 26), "other.lock"} {
		must(t, os.WriteFile(filepath.Join(parent, name), nil, 0o600))
	}
	want := list(t, parent)

	abandon(t, fill(t, parent))
	unused, err := Reserve(parent)
	must(t, err)
	abandon(t, unused)
	link, err := Reserve(parent)
	must(t, err)
	_ = os.Symlink(live.Path, link.Path) // where the system allows that
	abandon(t, link)

	Sweep(parent)
	if got := list(t, parent); !slices.Equal(got, want) || len(list(t, live.Path)) != 1 {
		t.Errorf("got %q, want %q; the live folder has %q", got, want, list(t, live.Path))
	}
	must(t, live.Remove())
	if got := list(t, parent); len(got) != len(want)-2 {
		t.Errorf("after Remove: %q", got)
	}
}

func TestTheFirstPlaceInAFolderSweepsIt(t *testing.T) {
	parent := t.TempDir()
	abandon(t, fill(t, parent))
	delete(swept.folders, parent) // as in a new process
	must(t, fill(t, parent).Remove())
	if left := list(t, parent); left != nil {
		t.Errorf("%q is left", left)
	}
}

func TestSweepsTakeNothingThatIsBeingMade(t *testing.T) {
	parent := t.TempDir()
	var makers sync.WaitGroup
	for range 4 {
		makers.Go(func() {
			for range 200 {
				p, err := NewFolder(parent)
				if err != nil {
					t.Error(err)
					return
				}
				Sweep(parent)
				_, folderErr := os.Stat(p.Path)
				_, lockErr := os.Stat(p.Path + lockSuffix)
				if err := errors.Join(folderErr, lockErr, p.Remove()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	makers.Wait()
}
