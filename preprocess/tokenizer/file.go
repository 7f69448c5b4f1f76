package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/decode"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/model"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/normalize"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/split"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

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

	// Only version 2.0 has these.
	PieceNormalizer *spec.Component   `json:"piece_normalizer"`
	Roles           map[string]string `json:"role_to_token"`

	// onlyVocab says that it was made from a vocab.txt or a SentencePiece model, which leave the rules to a class.
	onlyVocab     bool
	controlPieces []namedToken // of a SentencePiece model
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
	f := &file{Model: &model.Config{Type: "WordPiece"}, onlyVocab: true}
	for line := range bytes.Lines(textfile.WithLF(data)) {
		f.Model.Vocab.Add(bytes.TrimRight(line, " \t\n")) // no word ends in a space, so such a token would never be found
	}
	return f, nil
}

func parseJSON(data []byte) (*file, error) {
	var f file
	err := spec.Unmarshal(data, &f)
	if err != nil { // Another version of the format would explain the error, and its key may come last in the file.
		var head struct {
			Version string `json:"version"`
		}
		if json.Unmarshal(data, &head) == nil {
			f.Version = head.Version
		}
	}
	switch {
	case f.Version != "" && f.Version != version1 && f.Version != version2:
		return nil, fmt.Errorf("version %.20q of the format is not implemented: use a file of version 1.0 or 2.0", f.Version)
	case err != nil:
		return nil, fmt.Errorf("cannot read it as a tokenizer.json: %w", err)
	case f.Model == nil:
		return nil, errors.New(`cannot read it as a tokenizer.json: it has no "model"`)
	}
	return &f, f.checkVersion()
}

// build makes the tokenizer that the file alone describes.
func (f *file) build() (*Tokenizer, error) {
	t := &Tokenizer{version2: f.Version == version2}
	buildStages := t.buildStages
	if t.version2 {
		buildStages = t.buildStagesOfVersion2
	}
	var err error
	t.layout, err = newLayout(f.PostProcessor)
	if err := errors.Join(buildStages(f), err); err != nil {
		return nil, err
	}
	t.model, err = model.New(f.Model, t.splitter.RawBytes)
	if err != nil {
		return nil, err
	}
	if err := t.addTokens(f.AddedTokens); err != nil {
		return nil, err
	}
	t.pad = t.padID(f)
	if err := errors.Join(t.setTruncation(f.Truncation), t.checkIDs()); err != nil {
		return nil, err
	}
	return t, nil
}

// buildStages makes the normalizer, the splitter and the decoder.
func (t *Tokenizer) buildStages(f *file) error {
	var faults [3]error
	t.normalizer, faults[0] = normalize.New(f.Normalizer, ucd.Load())
	t.splitter, faults[1] = split.New(f.PreTokenizer)
	t.decoder, faults[2] = decode.New(f.Decoder)
	return errors.Join(faults[:]...)
}

// padID returns the id that a file pads with, or else that of a token with that role or a usual name, or else -1.
func (t *Tokenizer) padID(f *file) int32 {
	if f.Padding != nil {
		return f.Padding.ID
	}
	for _, name := range []string{f.Roles["pad_token"], "<pad>", "[PAD]"} {
		if id, ok := t.ID(name); ok && name != "" {
			return id
		}
	}
	return -1
}

// setTruncation makes the file's truncation the default.
func (t *Tokenizer) setTruncation(tr *truncation) error {
	if tr == nil {
		return nil
	}
	cut, known := map[string]Cut{"LongestFirst": CutLongest, "OnlyFirst": CutFirst, "OnlySecond": CutSecond}[tr.Strategy]
	knownDirection := tr.Direction == "" || tr.Direction == "Right" || tr.Direction == "Left"
	if !known || !knownDirection {
		return fmt.Errorf("truncation: the strategy %.20q with the direction %.20q is not implemented",
			tr.Strategy, tr.Direction)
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
