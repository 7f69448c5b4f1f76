package scaffold_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/scaffold"
)

func TestACrossEncodersMarkKeepsATemplateForPairs(t *testing.T) {
	const template = `{% for m in messages %}{{ {'query': 'Asked: ', 'document': 'Found: '}[m.role] }}{{ m.content }}{% endfor %}`
	folder := model(t, "qwen3-converted", edits{"config.json": `{"sentence_transformers": {"version": "5.1.0"}}`})
	if err := os.WriteFile(filepath.Join(folder, "chat_template.jinja"), []byte(template), 0o600); err != nil {
		t.Fatal(err)
	}
	expectIn(t, written(t, folder, scaffold.Options{}), "Asked: {{query}}Found: {{text}}")
}

func TestARerankerIsKnownByItsNameWhereverItsConfigGoes(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "my-reranker")
	if err := os.CopyFS(folder, os.DirFS(model(t, "qwen3-original", nil))); err != nil {
		t.Fatal(err)
	}
	_ = os.Remove(filepath.Join(folder, "README.md")) // which would give it away too
	expectIn(t, written(t, folder, scaffold.Options{Dir: folder}), "next_token")
}
