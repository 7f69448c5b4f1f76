package tokenizer_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

func parse(t testing.TB, file string) *tokenizer.Tokenizer {
	t.Helper()
	return job{JSON: file}.load(t)
}

func TestTextsThatAreRefused(t *testing.T) {
	tok := parse(t, tiny(parts{}))
	if _, err := tok.IDs("a\xffb"); !errors.Is(err, tokenizer.ErrEncoding) || !strings.Contains(err.Error(), "UTF-8 at byte 1") {
		t.Errorf("invalid UTF-8: got %v", err)
	}
	doubling := slices.Repeat([]string{replace("String", "a", "aaaaaaaa")}, 30)
	manyReplacements := tiny(parts{normalizer: sequence("normalizers", doubling...)})
	longPrefix := tiny(parts{normalizer: of("Prepend", `"prepend": "`+strings.Repeat("b", 999)+`"`), added: added("<s>:")})
	noUnknownID := edited(tinyUnigram, `"unk_id": 0`, `"unk_id": null`)
	missingUnknown := edited(tinyBPE, `"?"`, `"!"`)
	for file, test := range map[string]struct{ text, want string }{
		tiny(parts{}):      {strings.Repeat("a", tokenizer.MaxTextBytes+1), "over the limit of 33554432"},
		splitBy(`(a|a)+b`): {strings.Repeat("a", 100), "limit of 256 a byte"},
		splitBy(`\s+$`):    {strings.Repeat(" ", 20_000) + "a", "limit of 256 a byte"},
		manyReplacements:   {"a", "over 32 times as long"},
		longPrefix:         {strings.Repeat("a<s>", 99), "over 32 times as long"},
		noUnknownID:        {"z", "no unk_id"},
		missingUnknown:     {"z", `the unknown token "!"`},
	} {
		if _, err := parse(t, file).IDs(test.text); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.200s: got %v, want %s", file, err, test.want)
		}
	}
	if _, err := parse(t, tiny(parts{decoder: sequence("decoders", doubling...)})).Decode([]int32{1}, false); err == nil {
		t.Error("a decoder that multiplies its text was not stopped")
	}
}

// hugeTexts would each take minutes or hours in quadratic time.
func hugeTexts(size int) map[string]string {
	return map[string]string{
		"word":    strings.Repeat("ab", size/2),
		"marks":   "a" + strings.Repeat("\u0301\u0323\U0001d165", size/3),
		"spaces":  strings.Repeat(" ", size) + "a",
		"unknown": strings.Repeat("\U00013000", size/4),
		"special": strings.Repeat(" <mask>[SEP]<extra_id_", size/22),
	}
}

func TestHugeTexts(t *testing.T) {
	t.Parallel()
	for name, tok := range map[string]*tokenizer.Tokenizer{
		miniLM: load(t, miniLM), roberta: load(t, roberta), flanT5: load(t, flanT5),
		"NFKC": parse(t, tiny(parts{normalizer: of("NFKC"), preTokenizer: split(llama3Pattern, "Isolated", false)})),
	} {
		texts := hugeTexts(150_000)
		if name == miniLM {
			texts["marks"] = "a" + strings.Repeat("\u0301", 1_000_000)
		}
		texts["word"] = hugeTexts(1_000_000)["word"]
		for kind, text := range texts {
			e, err := encode(tok, []string{text}, tokenizer.Options{MaxLength: 16, Offsets: true})
			if err != nil || len(e.IDs) == 0 || len(e.IDs) > 16 {
				t.Errorf("%s, %s: %d tokens, %v", name, kind, len(e.IDs), err)
			}
		}
	}
}

func TestLongWordsAreExact(t *testing.T) {
	t.Parallel()
	var queries []query
	for _, text := range hugeTexts(3000) {
		queries = append(queries, query{Texts: []string{text}})
	}
	compare(t, hubJob(t, miniLM, queries...), hubJob(t, roberta, queries...), hubJob(t, flanT5, queries...))
}

// A prefix gives the ids of the joined text, and leaves the offsets to the caller's part of it.
func TestPrefix(t *testing.T) {
	const prefix = "réquête: "
	for _, model := range []string{miniLM, roberta, t5} {
		tok := load(t, model)
		for i, text := range realTexts(t, 5) {
			texts := []string{text, "What is this, and who said it, and when, and why?"}[:1+i%2]
			got, err := encode(tok, texts, tokenizer.Options{Prefix: prefix, MaxLength: 29 + i%3, Offsets: true})
			texts[0] = prefix + text
			want, wantErr := encode(tok, texts, tokenizer.Options{MaxLength: 29 + i%3, Offsets: true})
			if err != nil || wantErr != nil || !slices.Equal(got.IDs, want.IDs) || got.Dropped != want.Dropped {
				t.Fatalf("%s, %q: got %v, %v; want %v, %v", model, text, got, err, want, wantErr)
			}
			shift := int32(utf8.RuneCountInString(prefix))
			for j, span := range want.Offsets {
				if want.SequenceIDs[j] == 0 {
					span = tokenizer.Span{Start: max(span.Start-shift, 0), End: max(span.End-shift, 0)}
				}
				if got.Offsets[j] != span || got.SequenceIDs[j] < 0 && span != (tokenizer.Span{}) {
					t.Errorf("%s, %q: token %d is of text %d at %v, want %v", model, text, j, got.SequenceIDs[j], got.Offsets[j], span)
				}
			}
		}
	}
}

// The words of one text outnumber the slots of the cache, so it grows and then starts again.
func TestCallersShareATokenizer(t *testing.T) {
	t.Parallel()
	tok := load(t, gpt2)
	var callers sync.WaitGroup
	for caller := range uint64(3) {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(caller, 7))
			for turn := range uint64(30) {
				var text strings.Builder
				words := 100
				if caller+turn == 0 {
					words = 60_000
				}
				for range words {
					fmt.Fprintf(&text, " %d", random.Uint64()>>(10+random.IntN(30)))
				}
				ids, err := tok.IDs(text.String())
				if back, _ := tok.Decode(ids, false); err != nil || back != text.String() {
					t.Errorf("the ids do not decode to the text: %v", err)
				}
			}
		})
	}
	callers.Wait()
}

// FuzzEncode checks what holds for any text: byte-level BPE loses nothing, the ids do not depend on whether
// offsets are asked for, and each hand-written scanner splits as its pattern does.
func FuzzEncode(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 8))
	for range 200 {
		f.Add(randomText(random))
	}
	models := []*tokenizer.Tokenizer{load(f, gpt2), load(f, miniLM), load(f, flanT5)}
	var scanners [][2]*tokenizer.Tokenizer
	for _, regex := range []string{llama3Pattern, qwenPattern,
		`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`} {
		scanners = append(scanners, [2]*tokenizer.Tokenizer{parse(f, splitBy(regex)), parse(f, splitBy("(?:"+regex+")"))})
	}
	f.Fuzz(func(t *testing.T, text string) {
		q := query{Texts: []string{text}}
		for i, tok := range models {
			a, err := ask(tok, q)
			if !utf8.ValidString(text) && errors.Is(err, tokenizer.ErrEncoding) {
				return
			}
			if err != nil || i == 0 && a.Text != text {
				t.Fatalf("model %d: %q, %v", i, a.Text, err)
			}
		}
		for i, both := range scanners {
			fast, err := ask(both[0], q)
			slow, slowErr := ask(both[1], q)
			if err != nil || slowErr != nil || !fast.Encodings[0].equal(slow.Encodings[0]) {
				t.Fatalf("pattern %d: the scanner gives %v, %v and the engine %v, %v", i, fast, err, slow, slowErr)
			}
		}
	})
}

func BenchmarkAppendIDs(b *testing.B) {
	texts := realTexts(b, 500)
	for _, model := range []string{miniLM, gpt2, t5} {
		b.Run(model, func(b *testing.B) {
			tok := load(b, model)
			var ids []int32
			var err error
			b.SetBytes(int64(len(strings.Join(texts, ""))))
			b.ReportAllocs()
			for b.Loop() {
				for _, text := range texts {
					ids, err = tok.AppendIDs(ids[:0], text)
					if err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}

// BenchmarkHugeTexts has two sizes, whose rates should be about equal.
func BenchmarkHugeTexts(b *testing.B) {
	for _, model := range []string{miniLM, roberta, flanT5} {
		tok := load(b, model)
		for _, size := range []int{100_000, 1_000_000} {
			for kind, text := range hugeTexts(size) {
				b.Run(fmt.Sprint(model, "/", kind, "/", size), func(b *testing.B) {
					b.SetBytes(int64(len(text)))
					for b.Loop() {
						if _, err := tok.IDs(text); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
		}
	}
}
