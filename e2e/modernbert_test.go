package e2e_test

import "testing"

func TestMMBERTAnswersAsInPython(t *testing.T) {
	for _, name := range []string{"mmbert-classifier", "mmbert-reranker", "mmbert-ner"} {
		t.Run(name, func(t *testing.T) {
			expectRecorded(t, name, configInFP32(t, "testdata/models/"+name))
			expectCloseByDefault(t, name, configFor(t, "testdata/models/"+name))
		})
	}
}

func TestModernBERTReads8192Tokens(t *testing.T) {
	notes := expectRecorded(t, "ModernBERT-base-8192", configInFP32(t, "hf://answerdotai/ModernBERT-base"))
	expectParts(t, notes[0], "tokens to 8192")
}
