package e2e_test

import "testing"

func TestNomicAndGTEAnswerAsInPython(t *testing.T) {
	for _, name := range []string{"nomic-embedder", "nomic-longer", "nomic-reranker", "gte-embedder", "gte-reranker"} {
		t.Run(name, func(t *testing.T) {
			expectRecorded(t, name, configInFP32(t, "testdata/models/"+name))
			expectCloseByDefault(t, name, configFor(t, "testdata/models/"+name))
		})
	}
}
