//go:build soak

package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/tutti-gateway/tutti/dag/dagtest"
)

// hubModels take from 70 to 240 MiB each, and 1.1 GiB together.
var hubModels = []struct{ name, folder, step, output string }{
	{"minilm", "sentence-transformers/all-MiniLM-L6-v2", `kind: transformer, model: "%s"`, "last_hidden_state"},
	{"exported", "Xenova/all-MiniLM-L6-v2", `kind: onnx, model: "%s/onnx/model.onnx"`, "last_hidden_state"},
	{"e5", "intfloat/e5-small-v2", `kind: transformer, model: "%s"`, "last_hidden_state"},
	{"rerank", "cross-encoder/ms-marco-MiniLM-L6-v2", `kind: transformer, model: "%s"`, "logits"},
	{"sentiment", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", `kind: transformer, model: "%s"`, "logits"},
	{"squad", "distilbert/distilbert-base-cased-distilled-squad", `kind: transformer, model: "%s"`, "start_logits"},
	{"t5", "google-t5/t5-small", `kind: generate, max_new_tokens: 8, model: "%s"`, "ids"},
	{"flan", "google/flan-t5-small", `kind: generate, max_new_tokens: 8, model: "%s"`, "ids"},
}

func hubModelsConfig() string {
	config := "version: 1\nensembles:\n"
	for _, m := range hubModels {
		config += fmt.Sprintf(`  %s:
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "hf://%s", max_length: 256}
      - {name: model, %s}
    outputs: {answer: model.%s}
`, m.name, m.folder, fmt.Sprintf(m.step, "hf://"+m.folder), m.output)
	}
	return config
}

// variedTexts have many different tokens, so that much of each model's table of embeddings becomes resident.
func variedTexts() (texts []string) {
	random := rand.New(rand.NewPCG(1, 2))
	for words := 4; words <= 128; words *= 2 {
		var text strings.Builder
		for range words {
			fmt.Fprintf(&text, "%c%c%c ", 'a'+random.IntN(26), "aeiou"[random.IntN(5)], 'a'+random.IntN(26))
		}
		texts = append(texts, text.String())
	}
	return texts
}

// eagerAnswers returns, by model and text, what a server answers that has all the models loaded.
func eagerAnswers(t *testing.T, config string, texts []string) map[[2]string]string {
	t.Helper()
	s := serve(t, config)
	answers := map[[2]string]string{}
	for _, m := range hubModels {
		for _, text := range texts {
			answers[[2]string{m.name, text}] = s.post(t, "/predict/"+m.name, text).body
		}
	}
	t.Logf("with all models loaded: %v", s.vitals(t))
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	<-s.exited
	return answers
}

func TestSoakEightModelsInRoomForThree(t *testing.T) {
	const limit = 768 << 20
	config := writeFolder(t, map[string]string{"tutti.yaml": hubModelsConfig()}) + "/tutti.yaml"
	texts := variedTexts()
	want := eagerAnswers(t, config, texts)
	s := serve(t, config, "--model-control-mode", "on-demand", "--max-memory", fmt.Sprint(limit))
	t.Logf("with none loaded: %v", s.vitals(t))

	var callers sync.WaitGroup
	var requests atomic.Int64
	end := time.Now().Add(max(*soakFor/5, 30*time.Second))
	for caller := range uint64(16) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(3, caller))
			for time.Now().Before(end) && !t.Failed() {
				name := hubModels[random.IntN(len(hubModels))].name
				text := texts[random.IntN(len(texts))]
				r := s.post(t, "/predict/"+name, text)
				if r.status != http.StatusOK || !dagtest.Similar(r.body, want[[2]string{name, text}], 1e-2) {
					t.Errorf("%s: %d %.300s", name, r.status, r.body)
				}
				requests.Add(1)
			}
		})
	}
	for range 3 {
		time.Sleep(time.Until(end) / 4)
		_ = s.cmd.Process.Signal(syscall.SIGHUP)
	}
	callers.Wait()

	process, err := procfs.NewProc(s.cmd.Process.Pid)
	if err != nil {
		t.Fatal(err)
	}
	status, err := process.NewStatus() // the kernel's own peak misses no moment of a load
	if err != nil {
		t.Fatal(err)
	}
	loads := s.metricSum(t, "tutti_model_loads_total", `tutti_outcome="done"`)
	evictions := s.metricSum(t, "tutti_model_evictions_total")
	t.Logf("%d requests, %.0f loads, %.0f evictions, %.0f loaded at the end; a peak of %d MiB in a limit of %d",
		requests.Load(), loads, evictions, s.metricSum(t, "tutti_model_loaded"), status.VmHWM>>20, limit>>20)
	if status.VmHWM > limit {
		t.Error("the process has passed its limit")
	}
	if evictions < float64(len(hubModels)) {
		t.Error("there were too few evictions to show anything")
	}

	for _, m := range hubModels {
		s.post(t, "/v2/repository/models/"+m.name+"/unload", "")
	}
	after := s.atRest(t)
	t.Logf("with all unloaded again: %v", after)
	if after.megabytes > 300 {
		t.Error("the unloaded models have left memory behind")
	}
}
