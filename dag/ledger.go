package dag

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
)

// ledger is the Files of one step or section. It notes which were asked for, and how they stood then.
type ledger struct {
	Files
	mu   sync.Mutex
	seen map[string]*stamp // by ref
}

type stamp struct {
	path string
	info os.FileInfo
	sum  func() ([32]byte, error)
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
	if _, err = io.Copy(h, file); err == nil && !s.current() {
		err = fmt.Errorf("%s changed while it was being loaded: try again", s.path)
	}
	return [32]byte(h.Sum(nil)), err
}

func (l *ledger) Path(ctx context.Context, ref string) (string, error) {
	path, err := l.Files.Path(ctx, ref)
	if err == nil {
		l.note(ref, path)
	}
	return path, err
}

func (l *ledger) Peek(ctx context.Context, ref string) (*io.SectionReader, io.Closer, error) {
	reader, closer, err := l.Files.Peek(ctx, ref)
	if file, local := closer.(*os.File); local && err == nil {
		l.note(ref, file.Name())
	}
	return reader, closer, err
}

func (l *ledger) note(ref, path string) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen == nil {
		l.seen = map[string]*stamp{}
	}
	if l.seen[ref] == nil {
		s := &stamp{path: path, info: info}
		s.sum, l.seen[ref] = sync.OnceValues(s.hash), s
	}
}

// stamps returns those of the files so far, in the order of their refs.
func (l *ledger) stamps() (all []*stamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, ref := range slices.Sorted(maps.Keys(l.seen)) {
		all = append(all, l.seen[ref])
	}
	return all
}

func (l *ledger) sums() (sums [][32]byte, _ error) {
	for _, s := range l.stamps() {
		sum, err := s.sum()
		if err != nil {
			return nil, err
		}
		sums = append(sums, sum)
	}
	return sums, nil
}

// covers reports whether the ledger's files are as they were, and include those of a newer ledger.
func (l *ledger) covers(newer *ledger) bool {
	own := l.stamps()
	for _, s := range newer.stamps() {
		if !slices.ContainsFunc(own, func(old *stamp) bool { return old.path == s.path }) {
			return false
		}
	}
	return !slices.ContainsFunc(own, func(s *stamp) bool { return !s.current() })
}
