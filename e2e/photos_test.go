package e2e_test

import (
	"bytes"
	"encoding/json"
	"mime/multipart"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// references/vit.py writes what the image-classification pipeline answers.
func TestPhotosGetTheTopFiveOfTransformers(t *testing.T) {
	type topFive struct {
		Label []string  `json:"label"`
		Score []float64 `json:"score"`
	}
	config := configFor(t, "hf://google/vit-base-patch16-224", "# top_k:", "top_k:")
	lines, err := os.ReadFile("testdata/photos.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var (
		paths  []string
		photos [][]byte
		want   []topFive
		body   bytes.Buffer
	)
	form := multipart.NewWriter(&body)
	for line := range strings.Lines(string(lines)) {
		c := fromJSON[struct {
			Photo  string
			Answer topFive
		}](t, line)
		path := testenv.Photo(t, c.Photo)
		photo, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		part, _ := form.CreateFormFile("image", c.Photo)
		_, _ = part.Write(photo)
		paths = append(paths, path)
		photos = append(photos, photo)
		want = append(want, c.Answer)
	}
	_ = form.Close()
	if got := succeed(t, "", "run", config, "--input", paths[1]); !dagtest.Similar(got, toJSON(t, want[1]), 1e-4) {
		t.Errorf("got %s, want %v", got, want[1])
	}

	s := serve(t, examples+"photos.yaml")
	reply := s.ask(t, http.MethodPost, "/predict", body.String(), "Content-Type", form.FormDataContentType())
	got := fromJSON[struct{ Labels, Scores []json.RawMessage }](t, reply.body)
	if len(got.Labels) != len(want) {
		t.Fatal(reply.body)
	}
	for i := range want {
		row := toJSON(t, map[string]any{"label": got.Labels[i], "score": got.Scores[i]})
		if !dagtest.Similar(row, toJSON(t, want[i]), 1e-4) {
			t.Errorf("%s: got %s, want %v", paths[i], row, want[i])
		}
	}
	if raw := s.post(t, "/predict", string(photos[0])); raw.body != want[0].Label[0] {
		t.Errorf("a raw body got %q", raw.body)
	}
	cut := toJSON(t, map[string]any{"image": []any{map[string]any{"b64": photos[0]}, map[string]any{"b64": photos[1][:len(photos[1])/2]}}})
	if refused := s.post(t, "/predict", cut); refused.status != http.StatusBadRequest || !strings.Contains(refused.body, "row 1") {
		t.Errorf("a cut JPEG got %d %s", refused.status, refused.body)
	}
}
