package tokenizer_test

import (
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

const debertaSettings = `{"tokenizer_class": "DebertaV2Tokenizer"}`

// piece writes a piece of a SentencePiece model, with the score -2.
func piece(text string, kind byte) string {
	fields := "\x0a" + string(byte(len(text))) + text + "\x15\x00\x00\x00\xc0\x18" + string(kind)
	return "\x0a" + string(byte(len(fields))) + fields
}

var tinySentencePiece = piece("[PAD]", 3) + piece("[CLS]", 3) + piece("[SEP]", 3) + piece("[UNK]", 2) + piece("▁a", 1) + piece("b", 1)

func TestSentencePieceModels(t *testing.T) {
	for _, test := range []struct{ model, settings, want string }{
		{tinySentencePiece, debertaSettings, "[1 4 5 3 6 2] <nil>"},
		{tinySentencePiece, `{"tokenizer_class": "LlamaTokenizer"}`, "read only for the tokenizer_class DebertaV2Tokenizer: write a"},
		{tinySentencePiece, `{}`, "read only for the tokenizer_class"},
		{tinySentencePiece[:20], debertaSettings, "spm.model: cannot read it as a SentencePiece model"},
		{tinySentencePiece + piece("\xff", 1), debertaSettings, "a piece is damaged"},
		{tinySentencePiece + "\x1a\x03\x12\x01x", debertaSettings, "precompiled_charsmap is empty or damaged"},
		{"", debertaSettings, "no piece for unknown text"},
		{"version https://git-lfs.github.com/spec/v1\n", debertaSettings, "git lfs pull"},
	} {
		got := idsIn(map[string]string{"spm.model": test.model, "tokenizer_config.json": test.settings}, "abc[MASK]")
		if !strings.Contains(got, test.want) {
			t.Errorf("%q with %s:\n got %s\nwant %s", test.model, test.settings, got, test.want)
		}
	}
}

// FuzzSentencePiece checks that whatever model loads also works without a panic.
func FuzzSentencePiece(f *testing.F) {
	f.Add(tinySentencePiece, "ab [SEP] é")
	f.Fuzz(func(_ *testing.T, model, text string) {
		tok, err := tokenizer.LoadFS(folder(map[string]string{"spm.model": model, "tokenizer_config.json": debertaSettings}), ".")
		if err != nil {
			return
		}
		if e, err := encode(tok, []string{text}, tokenizer.Options{Offsets: true}); err == nil {
			_, _ = tok.Decode(e.IDs, true)
		}
	})
}
