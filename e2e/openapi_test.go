package e2e_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// TestOpenAPIDescribesTheServer has schemathesis make requests from the document, good and bad, and hold the replies to it.
func TestOpenAPIDescribesTheServer(t *testing.T) {
	s := serve(t, "testdata/openapi.yaml")
	document, err := s.send(t.Context(), http.MethodGet, "/openapi.json", "")
	if err != nil {
		t.Fatal(err)
	}
	expectParts(t, document.body, `"/predict"`, `"/predict/two%20words"`,
		`"/v1/models/mixed:predict"`, `"/v1/embeddings"`, `"/rerank"`, `"/v2/models/{model}/infer"`)
	report := testenv.Python(t, nil, "testdata/schema_check.py", s.url, t.TempDir())
	expectParts(t, string(report), " passed")
	if strings.Contains(s.log(), "ERROR") {
		t.Error(s.log())
	}
}
