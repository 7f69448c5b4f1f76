package e2e_test

import (
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

const flanT5 = "hf://google/flan-t5-small"

// A generation is what transformers wrote for a text. references/t5.py records them.
type generation struct {
	Text, Answer string
	Limit        int
	Stop         []string
}

func generations(t *testing.T, model string) (all []generation) {
	t.Helper()
	data, err := os.ReadFile("../backends/generate/testdata/" + model + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		all = append(all, fromJSON[generation](t, line))
	}
	return all
}

// generatedChunks asks for events, and returns the chunks of text in them.
func generatedChunks(t *testing.T, s *server, body string) (chunks []string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+"/predict", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Accept", "text/event-stream")
	req.Close = true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = res.Body.Close() }()
	stream, err := io.ReadAll(res.Body)
	events, _, done := strings.Cut(string(stream), "event: done\n")
	if err != nil || !done {
		t.Fatalf("%v in %s", err, stream)
	}
	for line := range strings.Lines(events) {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			chunks = append(chunks, fromJSON[struct{ Text string }](t, data).Text)
		}
	}
	return chunks
}

func TestTextToText(t *testing.T) {
	s := serve(t, configFor(t, flanT5))
	all := generations(t, "flan-t5-small")
	if got := s.post(t, "/predict", "Answer the question. What colour is a ripe banana?"); got.body != "yellow" {
		t.Errorf("got %d %q", got.status, got.body)
	}
	body := func(g generation) string {
		return toJSON(t, map[string]any{"text": g.Text, "_parameters": map[string]any{"max_new_tokens": g.Limit, "stop": g.Stop}})
	}
	var callers sync.WaitGroup
	for _, g := range all {
		callers.Go(func() {
			got := s.post(t, "/predict", body(g)).body
			promptCut := strings.Contains(got, `"step":"tokens"`)
			if fromJSON[struct{ Text string }](t, got).Text != g.Answer || promptCut != strings.HasPrefix(g.Text, "summarize") {
				t.Errorf("%.60q\n got %s\nwant %q", g.Text, got, g.Answer)
			}
		})
	}
	callers.Wait()

	long := all[2]
	if chunks := generatedChunks(t, s, body(long)); len(chunks) < 2 || strings.Join(chunks, "") != long.Answer {
		t.Errorf("the chunks are %q, want those of %q", chunks, long.Answer)
	}
	refused := s.post(t, "/predict", `{"text": "Hello", "_parameters": {"max_new_tokens": 257}}`)
	expectParts(t, refused.body, "max_new_tokens", "257", "1 to 256")
	if refused.status != http.StatusBadRequest {
		t.Errorf("got %d", refused.status)
	}
}

// onTerminal runs a command whose standard output is a terminal, and prints what that got.
const onTerminal = `
import contextlib, os, pty, subprocess, sys
screen, terminal = pty.openpty()
with subprocess.Popen(sys.argv[1:], stdout=terminal, stderr=subprocess.DEVNULL) as command:
    os.close(terminal)
    with contextlib.suppress(OSError):  # which is how Linux ends it
        while data := os.read(screen, 4096):
            sys.stdout.buffer.write(data)
sys.exit(command.returncode)
`

func TestRunPrintsPlainTextOnATerminal(t *testing.T) {
	config := configFor(t, flanT5)
	g := generations(t, "flan-t5-small")[1]
	if got := string(testenv.Python(t, nil, "-c", onTerminal, binary, "run", config, "--text", g.Text)); got != g.Answer+"\r\n" {
		t.Errorf("got %q, want %q", got, g.Answer)
	}
}

func TestGeneratingAtLowerPrecisions(t *testing.T) {
	for _, precision := range []string{"fp16", "int8"} {
		config := configFor(t, flanT5, "# precision: int8", "precision: "+precision)
		expectParts(t, succeed(t, "", "run", config, "--text", "translate English to German: The bridge is closed."), "geschlossen")
	}
}

func TestTranslateExample(t *testing.T) {
	testenv.Hub(t, "hf://google-t5/t5-small/config.json")
	s := serve(t, examples+"translate.yaml")
	german := generations(t, "t5-small")[1]
	if got := s.post(t, "/predict", strings.TrimPrefix(german.Text, "translate English to German: ")); got.body != german.Answer {
		t.Errorf("got %q, want %q", got.body, german.Answer)
	}
	expectParts(t, s.post(t, "/predict", `{"text": "The house is small.", "language": "French"}`).body, `"La maison est petite."`, `"eos"`)
	if got := s.post(t, "/predict", strings.Repeat("The house is small. ", 100)); got.status/100 != 4 ||
		!strings.Contains(got.body, "256") {
		t.Errorf("a text that is too long got %d %s", got.status, got.body)
	}
}

func TestAnswerExample(t *testing.T) {
	testenv.Hub(t, flanT5+"/config.json")
	passages := []string{"A loaf of bread costs two euros.", "The ferry leaves at noon.", "The old bridge was built by Marta Novak."}
	request := toJSON(t, map[string]any{"question": []string{"Who built the bridge?", "When does the boat go?"}, "passages": passages})
	got := fromJSON[struct{ Answer, Passage []string }](t, serve(t, examples+"answer.yaml").post(t, "/predict", request).body)
	if len(got.Answer) != 2 || got.Answer[0] != "Marta Novak" || got.Passage[0] != passages[2] ||
		!strings.Contains(got.Answer[1], "noon") || got.Passage[1] != passages[1] {
		t.Errorf("got %q", got)
	}
}
