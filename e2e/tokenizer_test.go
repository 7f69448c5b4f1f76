package e2e_test

import (
	"os"
	"path/filepath"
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
			folder := t.TempDir()
			if err := os.CopyFS(folder, os.DirFS(filepath.Join("testdata", "models", name))); err != nil {
				t.Fatal(err)
			}
			file := filepath.Join(folder, "tokenizer.json")
			testenv.Python(t, nil, "-c", saveAsVersion2, library, file)
			expectParts(t, string(testenv.Read(t, file)), `"version": "2.0"`)
			expectRecorded(t, name, configInFP32(t, folder))
		})
	}
}
