package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// The answers in this file are those that references/modules.py and references/prompts.py record.

// expectEachEnsemble holds a tiny model's default ensemble to the answers of its name, in fp32 and at the default precision.
// It holds each other ensemble that has answers, under MODEL-ENSEMBLE, to those.
func expectEachEnsemble(t *testing.T, name string, others ...string) {
	t.Helper()
	folder := filepath.Join("testdata", "models", name)
	exact := configInFP32(t, folder)
	expectRecorded(t, name, exact)
	for _, ensemble := range others {
		expectRecorded(t, name+"-"+ensemble, exact, "-e", ensemble)
	}
	expectCloseByDefault(t, name, configFor(t, folder))
}

func TestModulesAnswerAsInSentenceTransformers(t *testing.T) {
	for name, others := range map[string][]string{
		"st6-dense":            nil,
		"st6-activations":      nil,
		"st6-poolings":         {"embed_document", "embed_two_words_one", "unprompted"},
		"flagged-poolings":     nil,
		"st6-two-heads":        {"embed_query", "embed_document"},
		"st6-two-towers":       {"embed_query", "embed_document"},
		"st6-dense-reranker":   {"rerank_web"},
		"st6-dense-classifier": nil,
	} {
		t.Run(name, func(t *testing.T) { expectEachEnsemble(t, name, others...) })
	}
}

func TestDecodersAnswerTextsAsInPython(t *testing.T) {
	for name, others := range map[string][]string{
		"qwen3-embedder":      {"embed_query"},
		"mistral-embedder":    {"embed_sts_query"},
		"llama-plain":         nil,
		"llama-chat":          nil,
		"st6-chat-embedder":   {"embed_query", "embed_document"},
		"gemma3-embedder":     {"embed_query", "embed_Retrieval-document"},
		"qwen3-classifier":    nil,
		"qwen3-pair-template": nil,
		"st6-yes-or-no":       {"rerank_code"},
	} {
		t.Run(name, func(t *testing.T) { expectEachEnsemble(t, name, others...) })
	}
}

func TestSmolLM2EmbedsAsInSentenceTransformers(t *testing.T) {
	const name = "SmolLM2-135M-Instruct"
	expectRecorded(t, name, configInFP32(t, "hf://HuggingFaceTB/"+name))
	expectCloseByDefault(t, name, configFor(t, "hf://HuggingFaceTB/"+name))
}

func TestModulesFollowAnExport(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "model")
	if err := os.CopyFS(folder, os.DirFS("testdata/models/st6-dense")); err != nil {
		t.Fatal(err)
	}
	if err := os.Remove(filepath.Join(folder, "model.safetensors")); err != nil {
		t.Fatal(err)
	}
	config := configFor(t, folder, "kind: onnx\n", "kind: onnx\n        precision: fp32\n")
	expectParts(t, string(testenv.Read(t, config)), "kind: onnx", "kind: modules")
	expectRecorded(t, "st6-dense", config)
}

func TestQwen3RerankerGetsThePromptOfItsCard(t *testing.T) {
	original := succeed(t, "", "config", "--model", "testdata/models/qwen3-original", "--task", "rerank", "-y")
	for _, config := range []string{
		testenv.File(t, "m.yaml", strings.Replace(original, precisionLine, "precision: fp32", 1)),
		configInFP32(t, "testdata/models/qwen3-converted"),
	} {
		notes := expectRecorded(t, "qwen3-original", config)
		expectParts(t, notes[2], "tokens to 160")
		if notes[len(notes)-1] != "" {
			t.Errorf("a short pair has the note %s", notes[len(notes)-1])
		}
	}
	expectCloseByDefault(t, "qwen3-original", testenv.File(t, "m.yaml", original))
}
