package tokenizer_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// parts is a tokenizer.json in pieces. The model is the name of one that train.py makes.
type parts struct{ model, normalizer, preTokenizer, processor, decoder, added string }

func (p parts) with(model json.RawMessage) string {
	null := func(s string) string { return cmp.Or(s, "null") }
	return fmt.Sprintf(`{"version": "1.0", "added_tokens": [%s], "normalizer": %s, "pre_tokenizer": %s, `+
		`"post_processor": %s, "decoder": %s, "model": %s}`,
		p.added, null(p.normalizer), null(p.preTokenizer), null(p.processor), null(p.decoder), model)
}

func of(kind string, options ...string) string {
	return "{" + strings.Join(append([]string{`"type": "` + kind + `"`}, options...), ", ") + "}"
}

func sequence(key string, components ...string) string {
	return of("Sequence", fmt.Sprintf("%q: [%s]", key, strings.Join(components, ", ")))
}

func pattern(kind, text string) string {
	quoted, _ := json.Marshal(text)
	return fmt.Sprintf(`"pattern": {%q: %s}`, kind, quoted)
}

func replace(kind, text, content string) string {
	return of("Replace", pattern(kind, text), fmt.Sprintf(`"content": %q`, content))
}

func split(regex, behavior string, invert bool) string {
	return of("Split", pattern("Regex", regex), fmt.Sprintf(`"behavior": %q, "invert": %t`, behavior, invert))
}

func byteLevel(prefixSpace, useRegex bool) string {
	return of("ByteLevel", fmt.Sprintf(`"add_prefix_space": %t, "trim_offsets": true, "use_regex": %t`, prefixSpace, useRegex))
}

func metaspace(scheme string, split bool) string {
	return of("Metaspace", fmt.Sprintf(`"replacement": "▁", "prepend_scheme": %q, "split": %t`, scheme, split))
}

// added writes added tokens, each as its content and then the options that are on.
func added(tokens ...string) string {
	for i, token := range tokens {
		content, on, _ := strings.Cut(token, ":")
		tokens[i] = fmt.Sprintf(`{"id": 0, "content": %q`, content)
		for _, option := range []string{"single_word", "lstrip", "rstrip", "normalized", "special"} {
			tokens[i] += fmt.Sprintf(`, %q: %t`, option, strings.Contains(on, option))
		}
		tokens[i] += "}"
	}
	return strings.Join(tokens, ", ")
}

const (
	llama3Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	qwenPattern   = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`

	startTemplate = `{"type": "TemplateProcessing",
		"single": [{"SpecialToken": {"id": "s", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
		"pair": [{"SpecialToken": {"id": "s", "type_id": 2}},
			{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}],
		"special_tokens": {"s": {"id": "s", "ids": [1, 2], "tokens": ["<s>", "</s>"]}}}`
)

func spaceDecoder(start, stop int) string {
	return sequence("decoders", replace("String", "▁", " "), of("ByteFallback"), of("Fuse"),
		of("Strip", fmt.Sprintf(`"content": " ", "start": %d, "stop": %d`, start, stop)))
}

func bytePipeline(splits ...string) string {
	return sequence("pretokenizers", append(splits, byteLevel(false, false))...)
}

// families are built as those of well-known models are.
func families(t *testing.T) map[string]parts {
	var file struct{ Normalizer json.RawMessage }
	if err := json.Unmarshal(testenv.Read(t, hubFile(t, t5, "tokenizer.json")), &file); err != nil {
		t.Fatal(err)
	}
	special := added("<unk>:special", "<s>:special", "</s>:special")
	bytes := byteLevel(true, true)
	return map[string]parts{
		"Llama 2": {"fallback", sequence("normalizers", of("Prepend", `"prepend": "▁"`), replace("String", " ", "▁")), "",
			startTemplate, spaceDecoder(1, 0), added("<s>:special normalized", "</s>:special normalized")},
		"Mistral": {"fallback", "", metaspace("first", false), startTemplate, spaceDecoder(1, 0), special},
		"Llama 3": {"bytes whole", "", bytePipeline(split(llama3Pattern, "Isolated", false)),
			sequence("processors", bytes, startTemplate), bytes, special},
		"Qwen": {"bytes", of("NFC"), bytePipeline(split(qwenPattern, "Isolated", false)), byteLevel(false, false), bytes, special},
		"ALBERT": {"unigram", sequence("normalizers", replace("String", "``", `"`), replace("String", "''", `"`), of("NFKD"),
			of("StripAccents"), of("Lowercase"), string(file.Normalizer), replace("Regex", " {2,}", " ")),
			sequence("pretokenizers", of("WhitespaceSplit"), metaspace("always", true)), startTemplate, metaspace("always", true),
			added("[MASK]:lstrip special")},
		"CLIP": {"bytes with suffix", sequence("normalizers", of("NFC"), replace("Regex", `\s+`, " "), of("Lowercase")),
			sequence("pretokenizers", split(`'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+`, "Removed", true),
				byteLevel(false, true)),
			of("RobertaProcessing", `"sep": ["</s>", 2], "cls": ["<s>", 1], "trim_offsets": true, "add_prefix_space": true`), bytes,
			special},
		"SentencePiece": {"unigram fallback", sequence("normalizers", of("Nmt"), of("NFKC")), metaspace("always", false), bytes,
			spaceDecoder(1, 0), special},
		"XLM": {"affixes", of("NFD"), of("Whitespace"), of("BertProcessing", `"sep": ["</s>", 2], "cls": ["<s>", 1]`),
			of("BPEDecoder", `"suffix": "</w>"`), special},
	}
}

// variations try each component and option that the families and the real files leave out.
func variations() (all []parts) {
	for _, normalizer := range []string{
		of("NFC"), of("NFD"), of("NFKC"), of("NFKD"), of("Lowercase"), of("StripAccents"), of("Nmt"), of("ByteLevel"),
		of("Strip", `"strip_left": true, "strip_right": false`), of("Strip", `"strip_left": true, "strip_right": true`),
		of("BertNormalizer", `"clean_text": false, "handle_chinese_chars": false, "strip_accents": true, "lowercase": false`),
		of("BertNormalizer", `"clean_text": true, "handle_chinese_chars": true, "strip_accents": false, "lowercase": true`),
		replace("Regex", `\s+$|\d`, ""),
	} {
		all = append(all, parts{model: "bytes", normalizer: normalizer, preTokenizer: byteLevel(false, true)})
	}
	preTokenizers := []string{
		of("Whitespace"), of("Punctuation"), of("Digits", `"individual_digits": false`), of("CharDelimiterSplit", `"delimiter": "-"`),
		of("FixedLength", `"length": 3`), metaspace("never", true), byteLevel(true, true),
		sequence("pretokenizers", of("BertPreTokenizer"), metaspace("first", true)),
		sequence("pretokenizers", byteLevel(true, false), of("Punctuation", `"behavior": "Contiguous"`)),
		of("Split", pattern("String", "."), `"behavior": "MergedWithNext", "invert": false`),
	}
	for _, behavior := range []string{"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"} {
		preTokenizers = append(preTokenizers, split(`[\s.-]`, behavior, false), split(`\p{L}|\b`, behavior, true))
	}
	for _, regex := range []string{
		`(?:` + llama3Pattern + `)`,
		`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re)?|\p{N}{1,3}|` +
			` ?[^\s\p{L}\p{N}]+[\r\n/]*|\s+(?!\S)`,
		`'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]`,
		` ?[^(\s|[.,!?…。，、।۔،])]+`, `[一-龥\u3040-\x{309F}]+|[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_{|}~][A-Za-z]+| ?[\p{P}\p{S}]+`,
		`[\p{Han}]+|[\p{L}&&[^\p{Han}\p{Cyrillic}]]{2,}|\P{^N}`, `\d{1,3}(?=(?:\d{3})*\b)`, `\w+|[\W\x41]{,2}`, `[\w]{2}`,
		`(?<=a).+?\B|(?>a|an)d|(\S\s){1,2}?\z|\A.`,
	} {
		preTokenizers = append(preTokenizers, split(regex, "Isolated", false))
	}
	models := []string{"fused", "unigram", "wordpiece", "wordlevel", "fallback", "unigram fallback", "affixes"}
	for i, preTokenizer := range preTokenizers {
		all = append(all, parts{model: models[i%len(models)], preTokenizer: preTokenizer})
	}
	for _, decoder := range []string{
		of("WordPiece", `"prefix": "e", "cleanup": false`), metaspace("never", true), spaceDecoder(2, 1),
		of("CTC", `"pad_token": "<unk>", "word_delimiter_token": "▁", "cleanup": true`),
		of("Strip", `"content": "▁", "start": 1, "stop": 0`), sequence("decoders", of("Fuse"), replace("Regex", "▁+", " ")),
		sequence("decoders", of("ByteFallback"), metaspace("always", true)),
	} {
		all = append(all, parts{model: "fallback", preTokenizer: metaspace("always", true), decoder: decoder})
	}
	return append(all,
		parts{model: "unigram fallback",
			normalizer: sequence("normalizers", replace("Regex", `(?<!\n)^`, "▁"), replace("Regex", " ", "▁"))},
		parts{model: "fused", normalizer: replace("Regex", `x*`, "-")},
		parts{model: "bytes with gaps", preTokenizer: byteLevel(true, true), processor: byteLevel(true, true)},
		parts{model: "wordpiece", normalizer: of("Lowercase"), preTokenizer: of("Whitespace"), processor: byteLevel(false, true),
			added: added(
				"Day:normalized single_word", "the:single_word", "ing:rstrip", "<mask>:lstrip rstrip special", "<:",
				"[MASK]:normalized special", "中:lstrip")},
		parts{model: "bytes", preTokenizer: byteLevel(false, true), decoder: byteLevel(false, true),
			added: added("  :normalized", "   :normalized", "é:", "中:")},
	)
}

func trained(t *testing.T) (models map[string]json.RawMessage) {
	t.Helper()
	texts := realTexts(t, 40)
	texts = append(texts[len(texts)-240:len(texts)-40], "the day ----- ======= ....")
	if err := python(t, "testdata/train.py", texts).Decode(&models); err != nil {
		t.Fatal(err)
	}
	return models
}

func TestTrainedTokenizers(t *testing.T) {
	t.Parallel()
	models := trained(t)
	random := rand.New(rand.NewPCG(*seed, 5))
	var jobs []job
	for _, p := range variations() {
		jobs = append(jobs, job{name: fmt.Sprint(p), JSON: p.with(models[p.model]), Queries: randomQueries(random, 120, 900)})
	}
	texts := plain(realTexts(t, 10**scale))
	if *scale > 1 {
		texts = append(texts, plain(codePoints(0x20000))...)
	}
	for name, p := range families(t) {
		queries := randomQueries(rand.New(rand.NewPCG(*seed, 6)), 400, 900)
		jobs = append(jobs, job{name: name, JSON: p.with(models[p.model]), Queries: append(queries, texts...)})
	}
	compare(t, jobs...)
}
