package tokenizerfile

import (
	"errors"
	"hash/maphash"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// parsed has the tokenizers that are in use. It keeps none alive, so one is freed with the last step that has it.
var parsed struct {
	sync.Mutex
	all []*parse
}

// A parse is a tokenizer with all that it was made from.
type parse struct {
	recipe
	reads     []read // in their order
	tokenizer weak.Pointer[tokenizer.Tokenizer]
}

// A recipe is what shapes a tokenizer besides its files.
type recipe struct {
	name, hubName string
	lowercase     bool
}

// A read is what was found under a file's name. Files are compared by content, so copies in several models' folders
// are one tokenizer, and no change goes unseen.
type read struct {
	name   string
	absent bool
	digest uint64
}

var digestSeed = maphash.MakeSeed()

// loadShared is folder.Load, but returns a tokenizer that is in use if that was made from the same content.
// It opens the same files either way, so that each step depends on them.
func loadShared(folder tokenizer.Folder, name string) (*tokenizer.Tokenizer, error) {
	wanted := recipe{name: name, hubName: folder.HubName, lowercase: folder.Lowercase}
	if found := findParsed(wanted, folder.FS); found != nil {
		return found, nil
	}
	files := &recorder{FS: folder.FS}
	folder.FS = files
	made, err := folder.Load(name)
	if err != nil || files.failed {
		return made, err
	}
	return share(&parse{recipe: wanted, reads: files.reads, tokenizer: weak.Make(made)}, made), nil
}

func findParsed(wanted recipe, folder fs.FS) *tokenizer.Tokenizer {
	parsed.Lock()
	candidates := slices.Clone(parsed.all)
	parsed.Unlock()

	files := &recorder{FS: folder}
	hasChanged := func(before read) bool { return files.readOnce(before.name) != before || files.failed }
	for _, p := range candidates {
		if p.recipe != wanted || slices.ContainsFunc(p.reads, hasChanged) {
			continue
		}
		if found := p.tokenizer.Value(); found != nil {
			return found
		}
	}
	return nil
}

// share offers a new tokenizer to later steps. It returns another if that has been made from the same meanwhile.
func share(p *parse, made *tokenizer.Tokenizer) *tokenizer.Tokenizer {
	parsed.Lock()
	defer parsed.Unlock()
	for _, other := range parsed.all {
		if other.recipe != p.recipe || !slices.Equal(other.reads, p.reads) {
			continue
		}
		if found := other.tokenizer.Value(); found != nil {
			return found
		}
	}
	parsed.all = append(parsed.all, p)
	runtime.AddCleanup(made, forget, p)
	return made
}

func forget(p *parse) {
	parsed.Lock()
	defer parsed.Unlock()
	parsed.all = slices.DeleteFunc(parsed.all, func(other *parse) bool { return other == p })
}

// A recorder is a folder that notes what is read from it.
type recorder struct {
	fs.FS
	reads []read
	// failed says that a file could not be read, so that reads do not tell what the folder has.
	failed bool
}

// Open implements fs.FS. The read is noted when the file is closed.
func (r *recorder) Open(name string) (fs.File, error) {
	file, err := r.FS.Open(name)
	if err != nil {
		r.reads = append(r.reads, read{name: name, absent: true})
		r.failed = r.failed || !errors.Is(err, fs.ErrNotExist)
		return nil, err
	}
	recorded := &recordedFile{File: file, name: name, recorder: r}
	recorded.hash.SetSeed(digestSeed)
	return recorded, nil
}

// readOnce returns what is under a name.
func (r *recorder) readOnce(name string) read {
	if at := slices.IndexFunc(r.reads, func(done read) bool { return done.name == name }); at >= 0 {
		return r.reads[at]
	}
	if file, err := r.Open(name); err == nil {
		_ = file.Close() // which notes any failure
	}
	return r.reads[len(r.reads)-1]
}

type recordedFile struct {
	fs.File
	name     string
	recorder *recorder
	hash     maphash.Hash
}

func (f *recordedFile) Read(p []byte) (int, error) {
	n, err := f.File.Read(p)
	_, _ = f.hash.Write(p[:n]) // which never fails
	return n, err
}

// Close reads the rest of the file, unless that is more than a tokenizer may be.
func (f *recordedFile) Close() error {
	_, err := io.CopyN(&f.hash, f.File, tokenizer.MaxFileBytes+1)
	f.recorder.failed = f.recorder.failed || !errors.Is(err, io.EOF)
	f.recorder.reads = append(f.recorder.reads, read{name: f.name, digest: f.hash.Sum64()})
	return f.File.Close()
}
