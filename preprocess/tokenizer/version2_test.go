package tokenizer_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// savedFile is a job's tokenizer as release 1 of the reference saves it, with its answers, or else why that release refuses it.
type savedFile struct {
	Saved, Refusal string
	Answers        []answer
}

func saveAsVersion2(t *testing.T, jobs ...job) []savedFile {
	t.Helper()
	testenv.Tokenizers1(t)
	replies := python(t, "testdata/oracle_version2.py", jobs)
	files := make([]savedFile, len(jobs))
	for i := range files {
		if err := replies.Decode(&files[i]); err != nil {
			t.Fatal(err)
		}
	}
	return files
}

// compareVersion2 checks that we read each saved file as release 1 does. That release may refuse so many of the jobs.
func compareVersion2(t *testing.T, mayRefuse int, jobs ...job) {
	t.Helper()
	var refusals []string
	for i, file := range saveAsVersion2(t, jobs...) {
		if file.Refusal != "" {
			refusals = append(refusals, jobs[i].name+": "+file.Refusal)
			continue
		}
		saved := job{name: jobs[i].name, JSON: file.Saved, Queries: jobs[i].Queries}
		if !strings.Contains(file.Saved[:20], `"2.0"`) {
			t.Fatalf("%s was saved as %.20s", saved.name, file.Saved)
		}
		saved.check(t, file.Answers, func(got, want encoding) bool {
			return slices.Equal(got.IDs, want.IDs) && slices.Equal(got.TypeIDs, want.TypeIDs)
		})
	}
	if len(refusals) > mayRefuse {
		t.Errorf("the reference refuses %d files:\n%s", len(refusals), strings.Join(refusals, "\n"))
	}
}

func TestRealTokenizersInVersion2(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(*seed, 7))
	texts := plain(realTexts(t, 20**scale))
	models := []string{miniLM, roberta, smolLM, modernBERT, t5}
	if *scale > 1 {
		models = append(models, xlmr) // which is slow to load
	}
	var jobs []job
	for _, model := range models {
		jobs = append(jobs, hubJob(t, model, append(randomQueries(random, 400, 50_400), texts...)...))
	}
	compareVersion2(t, 0, jobs...)
}

// inVersion2 is like parts.with, for components of that version.
func inVersion2(pieceNormalizer string, p parts, model json.RawMessage) string {
	return strings.Replace(p.with(model), `"1.0"`, `"2.0", "piece_normalizer": `+pieceNormalizer, 1)
}

func fancySplit(regex string) string {
	quoted, _ := json.Marshal(regex)
	return of("Split", fmt.Sprintf(`"pattern": {"Regex": {"pattern": %s, "syntax": "fancy_regex"}}`, quoted))
}

// variationsOfVersion2 are the files that no file of version 1.0 turns into. Model gives each one's by its name in train.py.
func variationsOfVersion2(model func(name string) json.RawMessage) (files []string) {
	atMarks := of("Split", pattern("String", "▁"), `"behavior": "MergedWithNext"`)
	stripped := parts{
		normalizer: of("Strip", `"strip_left": true, "strip_right": false`),
		added:      added("<s>:special", "the:normalized"),
	}
	for _, prepend := range []string{"always", "first", "never"} {
		for _, whitespace := range []string{"only_space", "any_unicode"} {
			marker := of("Metaspace", fmt.Sprintf(`"replacement": "▁", "prepend": %q, "whitespace_match": %q`, prepend, whitespace))
			for _, cut := range []string{"", atMarks, sequence("pretokenizers", of("Punctuation"), atMarks)} {
				stripped.preTokenizer = cut
				files = append(files, inVersion2(marker, stripped, model("fallback")))
			}
		}
	}
	for _, regex := range []string{`^.|\s+$|\w+`, `\b.|[\W\d]{2}|.\B`, `\p{N}{1,3}+\p{N}|\p{L}{2}+`, `(?i:'s|k)|[\p{Han}]+|\s+(?!\S)`} {
		files = append(files, inVersion2(of("PrefixSpace"), parts{preTokenizer: fancySplit(regex)}, model("unigram")))
	}
	unlimited := strings.Replace(string(model("wordpiece")), `"max_input_chars_per_word": 12`, `"max_input_chars_per_word": null`, 1)
	overlapping := parts{
		preTokenizer: of("WhitespaceSplit"),
		added:        added("the:single_word", "he:", "ing:rstrip", " a:", "Day:normalized single_word special", "ay:normalized"),
	}
	return append(files, inVersion2("null", overlapping, []byte(unlimited)))
}

func TestTrainedTokenizersInVersion2(t *testing.T) {
	t.Parallel()
	models := trained(t)
	random := rand.New(rand.NewPCG(*seed, 8))
	var jobs []job
	for name, p := range families(t) {
		queries := randomQueries(rand.New(rand.NewPCG(*seed, 9)), 300, 900)
		jobs = append(jobs, job{name: name, JSON: p.with(models[p.model]), Queries: queries})
	}
	for _, file := range variationsOfVersion2(func(name string) json.RawMessage { return models[name] }) {
		name, _, _ := strings.Cut(file, `"model"`)
		jobs = append(jobs, job{name: name, JSON: file, Queries: randomQueries(random, 120, 900)})
	}
	compareVersion2(t, 0, jobs...)

	jobs = nil
	for _, p := range variations() {
		jobs = append(jobs, job{name: fmt.Sprint(p), JSON: p.with(models[p.model]), Queries: randomQueries(random, 120, 900)})
	}
	compareVersion2(t, 2, jobs...) // version 2.0 has no Metaspace after BertPreTokenizer, and no byte-level Unigram
}

// Each file has a token for each byte, and shows by a mark where a word starts.
func TestEveryCodePointInVersion2(t *testing.T) {
	t.Parallel()
	vocab := map[string]int{}
	for b := range 256 {
		vocab[fmt.Sprintf("<0x%02X>", b)] = b
	}
	model, _ := json.Marshal(map[string]any{
		"type": "BPE", "vocab": vocab, "merges": []string{}, "byte_fallback": true, "end_of_word_suffix": "|",
	})
	var queries []query
	for _, text := range codePoints(utf8.MaxRune + 1) {
		// The usual run leaves out the large blocks of ideographs, of Hangul and of unassigned or private characters.
		isUniform := strings.ContainsFunc(text, func(r rune) bool {
			return 0x3400 <= r && r < 0xA000 || 0xAD00 <= r && r < 0xF900 || r >= 0x20000
		})
		if !isUniform || *scale > 1 {
			// Without the letters between them, marks are sorted and composed among themselves.
			queries = append(queries, query{Texts: []string{text + strings.ReplaceAll(text, "a", "")}, Digest: true})
		}
	}
	const bert = `"clean_text": true, "handle_chinese_chars": true, "strip_accents": null, "lowercase": true`
	var jobs []job
	for _, p := range []parts{
		{normalizer: of("NFKC"), preTokenizer: of("Whitespace")},
		{normalizer: of("NFC"), preTokenizer: fancySplit(qwenPattern)},
		{normalizer: sequence("normalizers", of("NFD"), of("StripAccents"), of("Lowercase")), preTokenizer: fancySplit(`\w+`)},
		{preTokenizer: sequence("pretokenizers", of("Digits", `"individual_digits": true`), of("Punctuation"))},
		{normalizer: of("BertNormalizer", bert), preTokenizer: of("BertPreTokenizer")},
	} {
		jobs = append(jobs, job{name: fmt.Sprint(p), JSON: inVersion2("null", p, model), Queries: queries})
	}
	compareVersion2(t, 0, append(jobs, hubJob(t, gpt2, queries...), hubJob(t, t5, queries...))...)
}

// No release of the reference gives offsets for version 2.0, and transformers 5 cannot read it. So a folder must give with the
// saved file what it gives with the original, and so must the file alone where the original trims no offsets.
func TestSavingAsVersion2ChangesNoAnswer(t *testing.T) {
	t.Parallel()
	// Saving rounds the last digit of Unigram's scores, which decides how a row of dashes is split.
	texts := slices.DeleteFunc(realTexts(t, 10**scale), func(text string) bool { return strings.Contains(text, "----") })
	var jobs []job
	for _, model := range []string{mpnet, roberta, smolLM, modernBERT, t5} {
		jobs = append(jobs, hubJob(t, model))
	}
	for i, file := range saveAsVersion2(t, jobs...) {
		files := recordedFolder{Model: jobs[i].name, Files: []string{"config.json", "tokenizer_config.json", "tokenizer.json"}}.files(t)
		names := []string{"."}
		if jobs[i].name != roberta {
			names = append(names, "tokenizer.json")
		}
		original := files["tokenizer.json"]
		for _, name := range names {
			files["tokenizer.json"] = original
			before, beforeErr := tokenizer.LoadFS(files, name)
			files["tokenizer.json"] = &fstest.MapFile{Data: []byte(file.Saved)}
			after, afterErr := tokenizer.LoadFS(files, name)
			if beforeErr != nil || afterErr != nil || before.Defaults().MaxLength != after.Defaults().MaxLength {
				t.Fatalf("%s in %s: %v, %v", name, jobs[i].name, beforeErr, afterErr)
			}
			for at := 1; at < len(texts); at++ {
				pair := texts[at-at%2 : at+1]
				want, _ := encode(before, pair, tokenizer.Options{Offsets: true})
				if got, err := encode(after, pair, tokenizer.Options{Offsets: true}); err != nil || !flatten(got).equal(flatten(want)) {
					t.Fatalf("%s in %s, %q: %v\n got %v\nwant %v", name, jobs[i].name, pair, err, got, want)
				}
			}
		}
	}
}

func TestControlTokensAndRolesOfVersion2(t *testing.T) {
	file := inVersion2(`null, "role_to_token": {"pad_token": "b", "eos_token": "a"}`, parts{added: added("ba:", "bb:")}, []byte(tinyBPE))
	tok := job{JSON: strings.Replace(file, `"ba"`, `"ba", "control": true`, 1)}.load(t)
	if pad, ok := tok.PadID(); !ok || pad != 2 {
		t.Errorf("the pad id is %d, %v", pad, ok)
	}
	if ids, err := tok.ControlTokens("ba bb"); err != nil || !slices.Equal(ids, []int32{6}) {
		t.Errorf("the control tokens are %v, %v", ids, err)
	}
}

// refusalsOfVersion2 is like refusals.
func refusalsOfVersion2() map[string]string {
	file := func(pieceNormalizer string, p parts) string { return inVersion2(pieceNormalizer, p, []byte(tinyBPE)) }
	marker := func(options string) string { return file(of("Metaspace", `"replacement": "▁"`, options), parts{}) }
	cutBy := func(preTokenizer string) string { return file("null", parts{preTokenizer: preTokenizer}) }
	template := func(piece string) string {
		return file("null", parts{processor: of("TemplateProcessing", `"single": [{"seq": "A"}, `+piece+`]`)})
	}
	byteUnigram := strings.Replace(tinyUnigram, "{", `{"byte_level": true, `, 1)
	return map[string]string{
		`{"unheard_of": null, "version": "3.0"}`:                       `version "3.0" of the format is not implemented`,
		strings.Replace(file(of("PrefixSpace"), parts{}), "2", "1", 1): "need version 2.0",
		inVersion2("null", parts{}, []byte(byteUnigram)):               `"byte_level" is not implemented`,

		file(`null, "unheard_of": 1`, parts{}):            `the option "unheard_of" is not implemented`,
		file(of("Sequence"), parts{}):                     `piece_normalizer "Sequence": this type is not implemented`,
		file(of("PrefixSpace", `"twice": true`), parts{}): `the option "twice" is not implemented`,
		file("null", parts{decoder: of("Upper")}):         `decoder "Upper": this type is not implemented`,

		marker(`"prepend": "last", "whitespace_match": "only_space"`): `prepend is "last"`,
		marker(`"prepend": "first", "whitespace_match": "tabs"`):      `whitespace_match is "tabs"`,

		cutBy(byteLevel(true, true)):                                      `pre_tokenizer "ByteLevel": in version 2.0 of the format`,
		cutBy(fancySplit(`\<a`)):                                          `the escape \< is not implemented`,
		cutBy(fancySplit(`[\w--a]`)):                                      "the operator -- in a class",
		cutBy(strings.Replace(fancySplit("a"), "fancy_regex", "pcre", 1)): `the syntax "pcre" is not implemented`,

		template(`{"ids": [9]}`):             "9 is not the id of a token",
		template(`{"seq": "C"}`):             `the sequence is "C"`,
		template(`{"seq": "B", "ids": [1]}`): "a piece needs either",
	}
}
