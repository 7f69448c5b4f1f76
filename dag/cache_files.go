package dag

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// fileContents is what a step's files hold, for a fingerprint that is the same wherever they lie.
type fileContents struct {
	files       []fileContent     // in the order of their refs
	folders     map[string]string // their paths, by ref
	corrections []string
	arithmetic  Arithmetic
}

type fileContent struct {
	ref, path string
	sum       [32]byte
	claimed   bool // a key of the config names it, or its folder
}

// contents hashes the files that shape the step's answers.
func (t *fileTracker) contents() (*fileContents, error) {
	files := t.tracked()
	t.mu.Lock()
	contents := &fileContents{folders: maps.Clone(t.folders), corrections: slices.Clone(t.corrections), arithmetic: t.arithmetic}
	files = slices.DeleteFunc(files, func(file *trackedFile) bool { return !file.keyed })
	t.mu.Unlock()

	for _, file := range files {
		sum, err := file.sum()
		if err != nil {
			return nil, err
		}
		contents.files = append(contents.files, fileContent{ref: file.ref, path: absolute(file.path), sum: sum})
	}
	return contents, nil
}

// standIn returns what stands for a ref in a fingerprint: the content of its file, or the names and contents of the
// files in its folder. It claims those files. A ref that was never read stands for itself.
func (c *fileContents) standIn(ref string) any {
	if ref == "" {
		return ref
	}
	sums := map[string][32]byte{}
	folder := absolute(cmp.Or(c.folders[ref], ref)) + string(filepath.Separator)
	for i := range c.files {
		file := &c.files[i]
		if name, ok := file.nameUnder(ref, folder); ok {
			sums[filepath.ToSlash(name)] = file.sum
			file.claimed = true
		}
	}
	if len(sums) == 0 {
		return ref
	}
	return sums
}

// nameUnder returns the file's name within a ref, whose local path as a folder is given. It reports whether the ref is
// the file or holds it.
func (f *fileContent) nameUnder(ref, folder string) (string, bool) {
	if f.ref == ref {
		return "*" + filepath.Ext(ref), true // the ending may say how the file is read
	}
	if name, ok := strings.CutPrefix(f.ref, strings.TrimSuffix(ref, "/")+"/"); ok {
		return name, true
	}
	return strings.CutPrefix(f.path, folder)
}

// unclaimed returns the names and contents of the files that standIn has not claimed, such as weights beside a model.
func (c *fileContents) unclaimed() (list []any) {
	for _, file := range c.files {
		if !file.claimed {
			list = append(list, filepath.Base(file.ref), file.sum)
		}
	}
	return list
}
