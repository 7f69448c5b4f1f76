package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/decode"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/model"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/normalize"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/split"
)

// MaxFileBytes is the size of the largest tokenizer file that is accepted.
const MaxFileBytes = 128 << 20

// Load reads a tokenizer.json, a vocab.txt, or a model's folder that has one of them.
// A tokenizer.json that is named outright stands alone. The others are read with the files beside them, as
// AutoTokenizer of transformers 5 reads them, and a setting that is not implemented is refused by name.
func Load(name string) (*Tokenizer, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	folder := name
	file := "."
	if !info.IsDir() {
		folder = filepath.Dir(name)
		file = filepath.Base(name)
	}
	t, err := LoadFS(os.DirFS(folder), file)
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", folder, err)
	}
	return t, nil
}

// LoadFS is like Load for a file of fsys. The name "." stands for the model whose folder is fsys.
func LoadFS(fsys fs.FS, name string) (*Tokenizer, error) { return Folder{FS: fsys}.Load(name) }

// Folder is a model's folder, with what is known of the model from elsewhere.
type Folder struct {
	FS fs.FS
	// HubName is OWNER/NAME on the hub, by which transformers treats a few models apart.
	HubName string
	// Lowercase lowers a text before the tokenizer's own rules, as do_lower_case of sentence-transformers does.
	Lowercase bool
}

// Load is like LoadFS.
func (m Folder) Load(name string) (*Tokenizer, error) {
	wholeFolder := name == "."
	if wholeFolder {
		name = "tokenizer.json"
	}
	data, err := readFile(m.FS, name)
	if wholeFolder && errors.Is(err, fs.ErrNotExist) {
		name = "vocab.txt"
		data, err = readFile(m.FS, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, errors.New("there is no tokenizer.json and no vocab.txt: " + howToConvert)
		}
	}
	if err != nil {
		return nil, err
	}
	parse := parseJSON
	if path.Ext(name) == ".txt" {
		parse = parseVocab
	}
	f, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var t *Tokenizer
	if wholeFolder || f.fromVocab {
		dir := directory{m.FS, path.Dir(name)}
		s, settingsErr := readSettings(dir)
		if settingsErr != nil {
			return nil, settingsErr
		}
		s.model.HubName = m.HubName
		s.model.ByteLevel = bytes.Contains(data, []byte(`"ByteLevel"`))
		t, err = m.build(f, s, dir)
	} else {
		t, err = f.build()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

// build makes the tokenizer that transformers makes of a file and its settings.
func (m Folder) build(f *file, s *settings, dir directory) (*Tokenizer, error) {
	c, err := chooseClass(f, s)
	if err != nil {
		return nil, err
	}
	original := *f
	c.rebuild(f, s)
	if m.Lowercase && f.findNormalizer("Lowercase") == nil {
		f.Normalizer = sequenceOf("normalizers", component("Lowercase", nil), f.Normalizer)
	}
	t, err := f.build()
	if err != nil {
		return nil, err
	}
	if err := c.finish(t, s); err != nil {
		return nil, err
	}
	t.follow(s, c, f)
	if err := t.findControlTokens(s, dir); err != nil {
		return nil, err
	}
	t.overrides = t.compareWith(&original, f, s)
	t.overrides.Decoding = t.overrides.Decoding || c.wordEnd != ""
	return t, nil
}

const howToConvert = "write a tokenizer.json with AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER) of transformers"

// Parse reads the content of a tokenizer.json.
func Parse(data []byte) (*Tokenizer, error) {
	data, err := readAll(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	f, err := parseJSON(data)
	if err != nil {
		return nil, err
	}
	return f.build()
}

func readFile(fsys fs.FS, name string) ([]byte, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data, err := readAll(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return data, nil
}

func readAll(r io.Reader, size int64) ([]byte, error) {
	tooLarge := fmt.Errorf("the file is larger than the limit of %d bytes", MaxFileBytes)
	if size > MaxFileBytes {
		return nil, tooLarge
	}
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err := data.ReadFrom(io.LimitReader(textfile.Reader(r), MaxFileBytes+1))
	switch {
	case data.Len() > MaxFileBytes:
		return nil, tooLarge
	case bytes.HasPrefix(data.Bytes(), []byte("version https://git-lfs")):
		return nil, errors.New("this is a Git LFS pointer and not the file: run git lfs pull")
	}
	return data.Bytes(), err
}

// file is a tokenizer.json.
type file struct {
	Version       string          `json:"version"`
	Truncation    *truncation     `json:"truncation"`
	Padding       *padding        `json:"padding"`
	AddedTokens   []addedToken    `json:"added_tokens"`
	Normalizer    *spec.Component `json:"normalizer"`
	PreTokenizer  *spec.Component `json:"pre_tokenizer"`
	Model         *model.Config   `json:"model"`
	PostProcessor *spec.Component `json:"post_processor"`
	Decoder       *spec.Component `json:"decoder"`

	fromVocab bool // it stands for a vocab.txt
}

type truncation struct {
	MaxLength uint32 `json:"max_length"`
	Strategy  string `json:"strategy"`
	Direction string `json:"direction"`
	Stride    uint32 `json:"stride"`
}

// padding is read for its token and its side: whether to pad is the caller's choice.
type padding struct {
	ID        int32          `json:"pad_id"`
	Token     string         `json:"pad_token"`
	Direction string         `json:"direction"`
	Rest      map[string]any `json:",embed"` //nolint:staticcheck // It knows only the options of the standard library's JSON package.
}

// parseVocab reads a vocab.txt, which leaves all but the vocabulary to a class.
func parseVocab(data []byte) (*file, error) {
	if !utf8.Valid(data) {
		return nil, errors.New("the file is not valid UTF-8: save it in that encoding")
	}
	f := &file{Model: &model.Config{Type: "WordPiece"}, fromVocab: true}
	for line := range bytes.Lines(textfile.WithLF(data)) {
		f.Model.Vocab.Add(bytes.TrimRight(line, " \t\n")) // no word ends in a space, so such a token would never be found
	}
	return f, nil
}

func parseJSON(data []byte) (*file, error) {
	var f file
	err := spec.Unmarshal(data, &f)
	if err != nil { // Another version would explain it, and may come last in the file.
		var head struct {
			Version string `json:"version"`
		}
		if json.Unmarshal(data, &head) == nil {
			f.Version = head.Version
		}
	}
	switch {
	case f.Version != "" && f.Version != "1.0":
		return nil, fmt.Errorf("version %.20q of the format is not implemented: use a file of version 1.0, "+
			"which is what the library tokenizers wrote before its release 1.0", f.Version)
	case err != nil:
		return nil, fmt.Errorf("cannot read it as a tokenizer.json: %w", err)
	case f.Model == nil:
		return nil, errors.New(`cannot read it as a tokenizer.json: it has no "model"`)
	}
	return &f, nil
}

func (f *file) build() (*Tokenizer, error) {
	t := &Tokenizer{}
	var faults [4]error
	t.normalizer, faults[0] = normalize.New(f.Normalizer)
	t.splitter, faults[1] = split.New(f.PreTokenizer)
	t.layout, faults[2] = newLayout(f.PostProcessor)
	t.decoder, faults[3] = decode.New(f.Decoder)
	if err := errors.Join(faults[:]...); err != nil {
		return nil, err
	}
	var err error
	t.model, err = model.New(f.Model, t.splitter.RawBytes)
	if err != nil {
		return nil, err
	}
	if err := t.addTokens(f.AddedTokens); err != nil {
		return nil, err
	}
	t.pad = t.padID(f.Padding)
	if err := errors.Join(t.truncate(f.Truncation), t.checkIDs()); err != nil {
		return nil, err
	}
	return t, nil
}

// padID returns the id that a file pads with, or else that of a token with a usual name, or else -1.
func (t *Tokenizer) padID(p *padding) int32 {
	if p != nil {
		return p.ID
	}
	for _, usual := range []string{"<pad>", "[PAD]"} {
		if id, ok := t.ID(usual); ok {
			return id
		}
	}
	return -1
}

// truncate makes the file's truncation the default.
func (t *Tokenizer) truncate(tr *truncation) error {
	if tr == nil {
		return nil
	}
	cut, known := map[string]Cut{"LongestFirst": CutLongest, "OnlyFirst": CutFirst, "OnlySecond": CutSecond}[tr.Strategy]
	if !known || tr.Direction != "" && tr.Direction != "Right" && tr.Direction != "Left" {
		return fmt.Errorf("truncation: the strategy %.20q with the direction %.20q is not implemented", tr.Strategy, tr.Direction)
	}
	t.defaults = Options{MaxLength: int(tr.MaxLength), Cut: cut, KeepEnd: tr.Direction == "Left"}
	return nil
}

// checkIDs refuses inserted ids that the vocabulary lacks.
func (t *Tokenizer) checkIDs() error {
	for _, template := range []template{t.layout.single, t.layout.pair} {
		for _, s := range template {
			if s.id < 0 || int(s.id) >= t.Size() {
				return fmt.Errorf("post_processor: %d is not the id of a token", s.id)
			}
		}
	}
	return nil
}
