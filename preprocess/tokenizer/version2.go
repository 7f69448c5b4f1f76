package tokenizer

import (
	"errors"
	"fmt"
	"math"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/bytelevel"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/decode"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/normalize"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/split"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// The versions of tokenizer.json. Release 1 of the reference writes 2.0, and the earlier ones cannot read it.
//
// Version 2.0 spells some things anew. A piece_normalizer does the rewriting of Metaspace and ByteLevel (split.NewVersion2),
// a pattern names its dialect (regex.Source), and a template holds its ids (templatePiece).
//
// Its reader also has rules of its own. Its Unicode tables are newer (ucd.LoadNewer). The search for added tokens
// looks again inside a match that was not a single word, and never inside the white space that a token took (findAdded).
// A byte-level model decodes by itself.
const (
	version1 = "1.0"
	version2 = "2.0"
)

// checkVersion refuses a file that has keys of another version than its own.
func (f *file) checkVersion() error {
	usesNewKeys := f.PieceNormalizer != nil || f.Roles != nil || f.Model.ByteLevel
	switch {
	case usesNewKeys && f.Version != version2:
		return errors.New("piece_normalizer, role_to_token and byte_level need version 2.0 of the format")
	case f.Model.ByteLevel && f.Model.Kind() != "BPE":
		return fmt.Errorf(`model %.40q: the option "byte_level" is not implemented`, f.Model.Kind())
	}
	return nil
}

// buildStagesOfVersion2 is like buildStages. It also lifts WordPiece's limit on a word where the file sets none.
func (t *Tokenizer) buildStagesOfVersion2(f *file) error {
	if f.Model.Type == "WordPiece" && f.Model.MaxWordChars == nil {
		f.Model.MaxWordChars = new(math.MaxInt)
	}
	var faults [4]error
	t.normalizer, faults[0] = normalize.New(f.Normalizer, ucd.LoadNewer())
	t.splitter, faults[1] = split.NewVersion2(f.PieceNormalizer, f.PreTokenizer, f.Model.ByteLevel)
	t.decoder, faults[2] = decode.New(f.Decoder)
	if f.Model.ByteLevel {
		t.decoder, faults[3] = decode.New(component("ByteLevel", nil))
	}
	return errors.Join(faults[:]...)
}

// decoderInputOfVersion2 is like decoderInput. For a byte-level model, an added token that the model lacks is plain text.
func (t *Tokenizer) decoderInputOfVersion2(id int32, added *addedToken, skipSpecial bool) (string, bool) {
	if added != nil && added.Special && skipSpecial {
		return "", false
	}
	token, inModel := t.model.Token(id)
	switch byteLevel := t.splitter.RawBytes; {
	case byteLevel && inModel:
		return bytelevel.Completed(token), true
	case byteLevel && added != nil:
		return bytelevel.Spelling(added.text), true
	case added != nil:
		return added.text, true
	}
	return token, inModel
}
