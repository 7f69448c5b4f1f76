package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

const saveAsVersion2 = `import sys
sys.path.insert(0, sys.argv[1])
from tokenizers import Tokenizer
Tokenizer.from_file(sys.argv[2]).save(sys.argv[2])
`

func TestAFolderAnswersTheSameWithATokenizerOfVersion2(t *testing.T) {
	library := testenv.Tokenizers1(t)
	for _, name := range []string{"gte-embedder", "gte-reranker", "st6-embedder"} { // WordPiece, Unigram and BPE
		t.Run(name, func(t *testing.T) {
			folder := copyOfModel(t, name)
			file := filepath.Join(folder, "tokenizer.json")
			testenv.Python(t, nil, "-c", saveAsVersion2, library, file)
			expectParts(t, string(testenv.Read(t, file)), `"version": "2.0"`)
			expectRecorded(t, name, configInFP32(t, folder))
		})
	}
}

// The rows of one request share a batch, in which the shorter ones are padded.
func TestEachRowAnswersAsAloneWithNoPadTokenAndLeftPadding(t *testing.T) {
	folder := copyOfModel(t, "gte-embedder")
	const settings = `{"tokenizer_class": "BertTokenizer", "do_lower_case": false, "model_max_length": 96,
		"pad_token": null, "padding_side": "left"}`
	tokenizer := strings.ReplaceAll(string(testenv.Read(t, filepath.Join(folder, "tokenizer.json"))), "[PAD]", "[UNUSED]")
	for name, content := range map[string]string{"tokenizer_config.json": settings, "tokenizer.json": tokenizer} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expectRecorded(t, "gte-embedder", configInFP32(t, folder))
}

func copyOfModel(t *testing.T, name string) string {
	t.Helper()
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(filepath.Join("testdata", "models", name))); err != nil {
		t.Fatal(err)
	}
	return folder
}
