package dag

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// ledger is the Files of one step or section. It notes which were asked for, and how they stood then.
type ledger struct {
	Files
	mu      sync.Mutex
	seen    map[string]*stamp // by ref
	folders map[string]string // their paths, by ref
	// outdated has what Site.ReopenIf was given.
	outdated []func() bool
	// ignored is what Site.Ignore was given, or nil.
	ignored func(path string) bool
	// corrections has what Site.Corrected was given.
	corrections []string
}

type stamp struct {
	ref, path string
	info      os.FileInfo
	sum       func() ([32]byte, error)
	keyed     bool // its content is part of the cache's keys; guarded by the ledger
}

func (s *stamp) current() bool {
	now, err := os.Stat(s.path)
	return err == nil && os.SameFile(now, s.info) && now.Size() == s.info.Size() && now.ModTime().Equal(s.info.ModTime())
}

func (s *stamp) hash() (sum [32]byte, err error) {
	file, err := os.Open(s.path)
	if err != nil {
		return sum, err
	}
	defer func() { _ = file.Close() }() // it was only read
	h := sha256.New()
	_, err = io.Copy(h, file)
	if err == nil && !s.current() {
		err = fmt.Errorf("%s changed while it was being loaded: try again", s.path)
	}
	return [32]byte(h.Sum(nil)), err
}

func (l *ledger) Path(ctx context.Context, ref string) (string, error) {
	path, err := l.Files.Path(ctx, ref)
	if err == nil {
		l.note(ref, path, true)
	}
	return path, err
}

// counted drops the files that the step ignores.
func (l *ledger) counted(stamps []*stamp) []*stamp {
	l.mu.Lock()
	ignored := l.ignored
	l.mu.Unlock()
	return slices.DeleteFunc(stamps, func(s *stamp) bool { return ignored != nil && ignored(absolute(s.path)) })
}

func (l *ledger) Peek(ctx context.Context, ref string) (*io.SectionReader, io.Closer, error) {
	reader, closer, err := l.Files.Peek(ctx, ref)
	if file, local := closer.(*os.File); local && err == nil {
		l.note(ref, file.Name(), true)
	}
	return reader, closer, err
}

func (l *ledger) note(ref, path string, keyed bool) {
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen == nil {
		l.seen = map[string]*stamp{}
		l.folders = map[string]string{}
	}
	if info.IsDir() {
		l.folders[ref] = path
	} else if info.Mode().IsRegular() && l.seen[ref] == nil {
		s := &stamp{ref: ref, path: path, info: info}
		s.sum, l.seen[ref] = sync.OnceValues(s.hash), s
	}
	if s := l.seen[ref]; s != nil && keyed {
		s.keyed = true
	}
}

// stamps returns those of the files so far, in the order of their refs.
func (l *ledger) stamps() (all []*stamp) {
	l.mu.Lock()
	for _, ref := range slices.Sorted(maps.Keys(l.seen)) {
		all = append(all, l.seen[ref])
	}
	l.mu.Unlock()
	return l.counted(all)
}

// covers reports whether the ledger's files are as they were, and include those of a newer ledger.
func (l *ledger) covers(newer *ledger) bool {
	l.mu.Lock()
	outdated := l.outdated
	l.mu.Unlock()
	if slices.ContainsFunc(outdated, func(changed func() bool) bool { return changed() }) {
		return false
	}
	own := l.stamps()
	for _, s := range l.counted(newer.stamps()) {
		if !slices.ContainsFunc(own, func(old *stamp) bool { return old.path == s.path }) {
			return false
		}
	}
	return !slices.ContainsFunc(own, func(s *stamp) bool { return !s.current() })
}

// contents is what a ledger's files hold, for a fingerprint that is the same wherever they lie.
type contents struct {
	files       []content // in the order of their refs
	folders     map[string]string
	corrections []string
}

type content struct {
	ref, path string
	sum       [32]byte
	named     bool
}

func (l *ledger) contents() (*contents, error) {
	stamps := l.stamps()
	l.mu.Lock()
	all := &contents{folders: maps.Clone(l.folders), corrections: slices.Clone(l.corrections)}
	stamps = slices.DeleteFunc(stamps, func(s *stamp) bool { return !s.keyed })
	l.mu.Unlock()
	for _, s := range stamps {
		sum, err := s.sum()
		if err != nil {
			return nil, err
		}
		all.files = append(all.files, content{ref: s.ref, path: absolute(s.path), sum: sum})
	}
	return all, nil
}

// named returns what stands for a ref: the content of its file, or the names and contents of those in its folder.
// One that was never read stands for itself.
func (c *contents) named(ref string) any {
	if ref == "" {
		return ref
	}
	sums := map[string][32]byte{}
	folder := absolute(cmp.Or(c.folders[ref], ref)) + string(filepath.Separator)
	for i := range c.files {
		f := &c.files[i]
		name, within := strings.CutPrefix(f.ref, strings.TrimSuffix(ref, "/")+"/")
		if f.ref == ref { // whose ending may say how it is read
			name = "*" + filepath.Ext(ref)
			within = true
		} else if !within {
			name, within = strings.CutPrefix(f.path, folder)
		}
		if within {
			sums[filepath.ToSlash(name)] = f.sum
			f.named = true
		}
	}
	if len(sums) == 0 {
		return ref
	}
	return sums
}

// others returns the names and contents of the files that named has not covered, such as weights beside a model.
func (c *contents) others() (list []any) {
	for _, f := range c.files {
		if !f.named {
			list = append(list, filepath.Base(f.ref), f.sum)
		}
	}
	return list
}

func absolute(path string) string {
	whole, _ := filepath.Abs(path) // without a working folder, no relative path has been read
	return whole
}
