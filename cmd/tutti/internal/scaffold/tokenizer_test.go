package scaffold_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/scaffold"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestATokenizerMayBeAsLargeAsGemmas(t *testing.T) {
	small := testenv.Read(t, filepath.Join(model(t, "st6-embedder", nil), "tokenizer.json"))
	large := strings.Repeat(" ", 33<<20) + string(small)
	expectIn(t, written(t, model(t, "st6-embedder", edits{"tokenizer.json": large}), scaffold.Options{}), "kind: tokenize")
}

func TestASentencePieceModelIsNotTakenForWordPiece(t *testing.T) {
	const settings = ` {"tokenizer_class": "DebertaV2Tokenizer", "cls_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>"}`
	pieces := string(testenv.Read(t, testenv.Hub(t, "hf://google/flan-t5-small/spiece.model")))
	withPieces := edits{"tokenizer.json": "", "spm.model": pieces, "tokenizer_config.json": settings}
	// Of the two, only WordPiece ignores the white space that this model's library trims.
	withPieces["config_sentence_transformers.json"] = `{"__version__": {"sentence_transformers": "3.0.0"}}`
	expectIn(t, written(t, model(t, "st6-embedder", withPieces), scaffold.Options{}), "kind: clean")
}
