package tokenizer_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

const (
	miniLM    = "Xenova/all-MiniLM-L6-v2"
	bertCased = "google-bert/bert-base-cased"
	mpnet     = "sentence-transformers/all-mpnet-base-v2"
	gpt2      = "openai-community/gpt2"
	roberta   = "FacebookAI/roberta-base"
	smolLM    = "HuggingFaceTB/SmolLM2-135M-Instruct"
	t5        = "google-t5/t5-small"
	flanT5    = "google/flan-t5-small"
	xlmr      = "FacebookAI/xlm-roberta-base"

	modernBERT = "answerdotai/ModernBERT-base"
)

// hubFile returns the path of a model's file, with the settings beside it.
func hubFile(t testing.TB, model, name string) string {
	t.Helper()
	testenv.Hub(t, "hf://"+model+"/tokenizer_config.json")
	return testenv.Hub(t, "hf://"+model+"/"+name)
}

func hubJob(t testing.TB, model string, queries ...query) job {
	t.Helper()
	return job{name: model, Path: hubFile(t, model, "tokenizer.json"), Queries: queries}
}

func load(t testing.TB, model string) *tokenizer.Tokenizer {
	t.Helper()
	return hubJob(t, model).load(t)
}

func TestRealTokenizers(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 2))
	texts := plain(realTexts(t, 50**scale))
	var jobs []job
	for _, model := range []string{miniLM, bertCased, mpnet, gpt2, roberta, smolLM, t5, flanT5, xlmr} {
		jobs = append(jobs, hubJob(t, model, append(randomQueries(random, 800, 50_000), texts...)...))
	}
	compare(t, jobs...)
}

// The folders that have only a vocab.txt are compared with the tokenizer.json of the model that each was tuned from.
func TestVocabFiles(t *testing.T) {
	t.Parallel()
	queries := append(randomQueries(rand.New(rand.NewPCG(*seed, 3)), 400, 30_000), plain(realTexts(t, 20**scale))...)
	testenv.Hub(t, "hf://"+mpnet+"/special_tokens_map.json")
	var jobs []job
	for path, base := range map[string]string{
		filepath.Dir(hubFile(t, "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "vocab.txt")): miniLM,
		filepath.Dir(hubFile(t, "dslim/bert-base-NER", "vocab.txt")):                                        bertCased,
		hubFile(t, mpnet, "vocab.txt"): mpnet,
	} {
		j := hubJob(t, base, queries...)
		j.name = path
		j.ours = job{Path: path}.load(t)
		// MPNet's tokenizer.json has a stray special token that none of its other files names.
		j.JSON = regexp.MustCompile(`\{[^{}]*"content":"<unk>"[^{}]*\},`).ReplaceAllString(string(testenv.Read(t, j.Path)), "")
		jobs = append(jobs, j)
	}
	compare(t, jobs...)
}

func TestEveryCodePoint(t *testing.T) {
	t.Parallel()
	var queries []query
	for i, text := range codePoints(utf8.MaxRune + 1) {
		// Offsets too for the Basic Multilingual Plane.
		queries = append(queries, query{Texts: []string{text}, Digest: i >= 256**scale})
	}
	compare(t, hubJob(t, miniLM, queries...), hubJob(t, gpt2, queries...), hubJob(t, t5, queries...))
}

func TestWindowsAreTheReferencesOverflow(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 4))
	texts := realTexts(t, 15**scale)
	var queries []query
	for i, text := range texts {
		q := query{Texts: []string{text + " Done."}, Windows: true, Overlap: random.IntN(8)}
		q.MaxLength = 20 + random.IntN(30)
		if i%2 == 0 {
			q.Texts = []string{"Who said so?", q.Texts[0]}
			q.Cut = tokenizer.CutSecond
		}
		queries = append(queries, q)
	}
	// After the first window of a pair, the reference forgets the type ids of T5's template. We keep to them.
	singles := slices.DeleteFunc(slices.Clone(queries), func(q query) bool { return len(q.Texts) == 2 })
	compare(t, hubJob(t, miniLM, queries...), hubJob(t, roberta, queries...), hubJob(t, t5, singles...))
}

func TestPiecesAreWholeCharacters(t *testing.T) {
	for _, model := range []string{gpt2, smolLM} {
		tok := load(t, model)
		for _, text := range []string{"good day 🙂", "駅の近く 👩🏽‍🚀!"} {
			ids, err := tok.IDs(text)
			pieces := stream(tok, ids, false)
			if err != nil || strings.Join(pieces, "") != text || pieces[len(pieces)-1] != "" {
				t.Errorf("%s: %q came as %q, %v", model, text, pieces, err)
			}
			for _, piece := range pieces {
				if strings.ContainsRune(piece, utf8.RuneError) {
					t.Errorf("%s: %q has the broken piece %q", model, text, piece)
				}
			}
		}
	}
}

func TestTokensWithARole(t *testing.T) {
	for model, want := range map[string]string{ // the unknown id, the last token, and whether ids 0, 2 and 5 are special
		mpnet: "104 true </s> true true false", t5: "2 true </s> true true false", gpt2: "0 false <|endoftext|> false false false",
	} {
		testenv.Hub(t, "hf://"+model+"/config.json")
		tok := job{Path: filepath.Dir(hubFile(t, model, "tokenizer.json"))}.load(t)
		unknown, ok := tok.UnknownID()
		got := fmt.Sprintln(unknown, ok, tok.NamedTokens()["eos_token"], tok.IsSpecial(0), tok.IsSpecial(2), tok.IsSpecial(5))
		if got != want+"\n" {
			t.Errorf("%s: got %s, want %s", model, got, want)
		}
	}
}

func TestDefaultsAndPadding(t *testing.T) {
	for model, want := range map[string][3]int{ // the length, the pad id and the size
		miniLM: {512, 0, 30522}, bertCased: {512, 0, 28996}, mpnet: {512, 1, 30527}, gpt2: {1024, -1, 50257},
		roberta: {512, 1, 50265}, smolLM: {8192, 2, 49152}, flanT5: {512, 0, 32100},
	} {
		tok, err := tokenizer.Load(filepath.Dir(hubFile(t, model, "tokenizer.json")))
		if err != nil {
			t.Fatal(err)
		}
		pad, ok := tok.PadID()
		if !ok {
			pad = -1
		}
		if got := [3]int{tok.Defaults().MaxLength, int(pad), tok.Size()}; got != want {
			t.Errorf("%s: got %v, want %v", model, got, want)
		}
	}
}
