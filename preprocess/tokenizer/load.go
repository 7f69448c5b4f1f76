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

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// MaxFileBytes is the size of the largest tokenizer file that is accepted.
const MaxFileBytes = 128 << 20

// Load reads a tokenizer.json, a vocab.txt, DeBERTa's spm.model, or a model's folder that has one of them.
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
	name, data, err := m.readMainFile(name)
	if err != nil {
		return nil, err
	}
	parse := parseJSON
	switch path.Ext(name) {
	case ".txt":
		parse = parseVocab
	case ".model":
		parse = parseSentencePiece
	}
	f, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var t *Tokenizer
	if wholeFolder || f.onlyVocab {
		dir := directory{fsys: m.FS, path: path.Dir(name)}
		s, settingsErr := readSettings(dir)
		if settingsErr != nil {
			return nil, settingsErr
		}
		s.model.HubName = m.HubName
		s.model.ByteLevel = f.Model.ByteLevel || bytes.Contains(data, []byte(`"ByteLevel"`))
		t, err = m.build(f, s, dir)
	} else {
		t, err = f.build()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

// readMainFile reads the named file or, for ".", the first one of a tokenizer that the folder has. It returns the name too.
func (m Folder) readMainFile(name string) (string, []byte, error) {
	if name != "." {
		data, err := readFile(m.FS, name)
		return name, data, err
	}
	for _, candidate := range []string{"tokenizer.json", "vocab.txt", sentencePieceFile} {
		data, err := readFile(m.FS, candidate)
		if !errors.Is(err, fs.ErrNotExist) {
			return candidate, data, err
		}
	}
	return "", nil, errors.New("there is no tokenizer.json and no vocab.txt: " + howToConvert)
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
	t.applySettings(s, c, f)
	t.noteSpecialTokens(&s.tokenSettings)
	if err := t.findControlTokens(s, dir); err != nil {
		return nil, err
	}
	t.overrides = t.compareWith(&original, f, s)
	t.overrides.Decoding = t.overrides.Decoding || c.wordEnd != ""
	return t, nil
}

const howToConvert = "write a tokenizer.json into the model's FOLDER with `pip install transformers sentencepiece protobuf` and " +
	"`python -c \"from transformers import AutoTokenizer as T; T.from_pretrained('FOLDER').save_pretrained('FOLDER')\"`"

// Parse reads the content of a tokenizer.json.
func Parse(data []byte) (*Tokenizer, error) {
	data, err := readAll(textfile.Reader(bytes.NewReader(data)), int64(len(data)))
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
	var content io.Reader = file
	if path.Ext(name) != ".model" { // the one file that is not text
		content = textfile.Reader(file)
	}
	data, err := readAll(content, info.Size())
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
	_, err := data.ReadFrom(io.LimitReader(r, MaxFileBytes+1))
	switch {
	case data.Len() > MaxFileBytes:
		return nil, tooLarge
	case bytes.HasPrefix(data.Bytes(), []byte("version https://git-lfs")):
		return nil, errors.New("this is a Git LFS pointer and not the file: run git lfs pull")
	}
	return data.Bytes(), err
}
