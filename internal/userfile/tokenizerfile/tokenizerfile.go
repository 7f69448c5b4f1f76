// Package tokenizerfile loads the tokenizer that a step names, from a file, a folder, the hub or a bucket.
// Steps whose files have the same content share one (shared.go).
package tokenizerfile

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// settingsRevision is raised when the same settings come to give other answers, so that cached ones are misses.
const settingsRevision = "tokenizer settings 2"

// Files gives a step its files. A *dag.Site implements it.
type Files interface {
	dag.Files
	CheckedPath(ctx context.Context, ref string) (string, error)
}

// Loaded is a tokenizer with what else its folder says.
type Loaded struct {
	*tokenizer.Tokenizer
	// MaxLength is the limit of sentence-transformers, which comes before the tokenizer's own, or else zero.
	MaxLength int

	source *source
}

// Salt returns the step's Caching.Salt. If the settings that override tokenizer.json shape the step's answers,
// Salt also makes all their files part of its cache keys. Otherwise a change in them leaves the cached answers valid.
func (l Loaded) Salt(ctx context.Context, shapeAnswers bool) string {
	if !shapeAnswers {
		return ""
	}
	for _, ref := range l.source.found {
		_, _ = l.source.Files.Path(ctx, ref) // the file has just been read
	}
	return settingsRevision
}

// Load reads a tokenizer. Each file comes from files, so that a reload notices when one changes.
// Of a model on the hub or in a bucket, only the files that are needed are fetched.
func Load(ctx context.Context, files Files, ref string) (Loaded, error) {
	if hub.IsRef(ref) || s3.IsRef(ref) {
		return loadRemote(ctx, files, ref)
	}
	local, err := files.Path(ctx, ref)
	if err != nil {
		return Loaded{}, err
	}
	s := &source{Files: files, folder: strings.TrimSuffix(ref, "/") + "/", name: "."}
	if info, err := os.Stat(local); err != nil || !info.IsDir() {
		s.folder, s.name = filepath.Split(ref)
		local = filepath.Dir(local)
	}
	s.open = func(file string) (fs.File, error) {
		_, _ = s.Path(ctx, s.folder+file) // Open says what is wrong
		return os.DirFS(local).Open(file)
	}
	loaded, err := s.load(ctx)
	if err != nil {
		return Loaded{}, fmt.Errorf("in %s: %w", local, err)
	}
	return loaded, nil
}

func loadRemote(ctx context.Context, files Files, ref string) (Loaded, error) {
	ref = strings.TrimSuffix(ref, "/")
	s := &source{Files: files, folder: ref + "/", name: "."}
	parts := strings.Split(strings.TrimPrefix(strings.TrimPrefix(ref, "hf://"), "models/"), "/")
	namesFile := slices.Contains([]string{".json", ".txt", ".model"}, path.Ext(ref))
	if len(parts) > 2 && namesFile {
		s.folder, s.name = path.Split(ref)
	}
	if hub.IsRef(ref) {
		s.hubName, _, _ = strings.Cut(path.Join(parts[:min(2, len(parts))]...), "@")
	}
	s.open = func(file string) (fs.File, error) {
		local, err := s.Path(ctx, s.folder+file)
		if err != nil {
			return nil, err
		}
		return os.Open(local)
	}
	loaded, err := s.load(ctx)
	if err != nil && s.evict() {
		return s.load(ctx)
	}
	return loaded, err
}

// source is a model's folder as an fs.FS, and the name of the tokenizer in it.
type source struct {
	Files
	folder  string // a ref that ends in a slash, or is empty
	name    string // the tokenizer's file, or "." for the whole folder
	hubName string // OWNER/NAME, for a model on the hub
	open    func(file string) (fs.File, error)
	found   []string // the refs of the files that were there
}

// Open implements fs.FS.
func (s *source) Open(name string) (fs.File, error) { return s.open(name) }

// Path implements dag.Files. Files that only override others stay out of the cache's keys until Salt is called.
func (s *source) Path(ctx context.Context, ref string) (string, error) {
	get := s.CheckedPath
	alwaysKeyed := []string{s.name, "tokenizer.json", "vocab.txt", "spm.model", "tokenizer_config.json"}
	if slices.Contains(alwaysKeyed, strings.TrimPrefix(ref, s.folder)) {
		get = s.Files.Path
	}
	local, err := get(ctx, ref)
	if err == nil {
		s.found = append(s.found, ref)
	}
	return local, err
}

func (s *source) load(ctx context.Context) (Loaded, error) {
	var (
		sentence    modelconfig.SentenceEncoder
		sentenceErr error
	)
	folder := modelconfig.Folder{Files: s, Ref: s.folder}
	if s.name == "." {
		sentence, sentenceErr = modelconfig.ReadSentenceEncoder(ctx, folder)
	}
	shared, err := loadShared(tokenizer.Folder{FS: s, HubName: s.hubName, Lowercase: sentence.LowerCase}, s.name)
	if err := cmp.Or(err, sentenceErr); err != nil {
		return Loaded{}, err
	}
	loaded := Loaded{Tokenizer: shared, MaxLength: sentence.MaxLength, source: s}
	if s.name == "." && loaded.MaxLength == 0 {
		loaded.MaxLength, err = limitOfPositions(ctx, folder, shared.Defaults().MaxLength)
	}
	return loaded, err
}

// limitOfPositions returns the most tokens that a model has positions for, if sentence-transformers would put that
// in place of its tokenizer's limit. Otherwise it returns zero.
func limitOfPositions(ctx context.Context, folder modelconfig.Folder, limit int) (int, error) {
	if found, err := folder.Read(ctx, "modules.json"); err != nil || !found {
		return 0, err
	}
	var model modelconfig.Common
	if _, err := folder.Read(ctx, modelconfig.File, &model); err != nil || model.MaxPositions == nil {
		return 0, err
	}
	positions := model.MaxTokens()
	isTighter := limit == 0 || positions < limit
	if positions > 0 && isTighter {
		return positions, nil
	}
	return 0, nil
}

// evict removes the downloads that are damaged, and reports whether there were any.
func (s *source) evict() (evicted bool) {
	for _, ref := range s.found {
		removed, _ := s.Evict(ref) // If this fails too, the error of loading says more.
		evicted = evicted || removed
	}
	return evicted
}
