package tokenizer_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

const (
	tinyBPE = `{"type": "BPE", "unk_token": "?", "vocab": {"?": 0, "a": 1, "b": 2, "ab": 3, "aa": 4, "▁": 5}, ` +
		`"merges": ["a b", ["a", "a"]]}`
	tinyUnigram = `{"type": "Unigram", "unk_id": 0, "vocab": [["?", 0], ["a", -1.5], ["ab", -2e0]]}`
	tinyVocab   = "[PAD]\n[UNK]\n[CLS]\n[SEP]\ncafé\ncafe\n##s\nrome\n"
)

func tiny(p parts) string { return p.with([]byte(tinyBPE)) }

func edited(model, old, replacement string) string {
	return parts{}.with([]byte(strings.Replace(model, old, replacement, 1)))
}

func splitBy(regex string) string { return tiny(parts{preTokenizer: split(regex, "Isolated", false)}) }

// refusals maps a file to a part of its error.
func refusals() map[string]string {
	deep := of("NFC")
	for range 100 {
		deep = sequence("normalizers", deep)
	}
	files := map[string]string{
		"":                   "cannot read it as a tokenizer.json",
		"{}":                 `no "model"`,
		tiny(parts{})[:150]:  "unexpected EOF",
		`{"model": "a\xff"}`: "cannot read it as a tokenizer.json",
		"version https://git-lfs.github.com/spec/v1\n":     "git lfs pull",
		`{"model": ` + strings.Repeat("[", 100_000) + `1}`: "cannot read it as a tokenizer.json",

		tiny(parts{normalizer: of("Rot13")}): `normalizer "Rot13": this type is not implemented`,
		tiny(parts{preTokenizer: of("UnicodeScripts")}): `pre_tokenizer "UnicodeScripts": ` +
			`this type is not implemented`,
		tiny(parts{processor: of("Shuffle")}):                                 `post_processor "Shuffle": this type is not implemented`,
		tiny(parts{decoder: sequence("decoders", of("Fuse"), of("Upper"))}):   `decoder "Upper": this type is not implemented`,
		tiny(parts{normalizer: of("NFC", `"strict": true`)}):                  `normalizer "NFC": the option "strict" is not implemented`,
		tiny(parts{normalizer: deep}):                                         "limit of 64 components",
		tiny(parts{normalizer: of("Sequence", `"steps": []`)}):                `"normalizers"`,
		tiny(parts{preTokenizer: split("a", "Doubled", false)}):               `the behavior "Doubled" is not implemented`,
		tiny(parts{preTokenizer: metaspace("last", true)}):                    `prepend_scheme is "last"`,
		tiny(parts{preTokenizer: of("Metaspace", `"replacement": ""`)}):       "expected one character",
		tiny(parts{preTokenizer: of("FixedLength", `"length": 0`)}):           "expected at least 1",
		tiny(parts{processor: strings.Replace(startTemplate, "2]", "9]", 1)}): "9 is not the id of a token",
		tiny(parts{processor: strings.Replace(startTemplate, "A", "B", 1)}):   "does not hold each text once",
		tiny(parts{added: added(strings.Repeat("a", 2000) + ":")}):            "expected 1 to 1024",

		tiny(parts{normalizer: of("Precompiled", `"precompiled_charsmap": "/////wAAAAAA"`)}): "empty or damaged",
		tiny(parts{normalizer: of("Precompiled", `"precompiled_charsmap": "BAAAAGH9/wAA"`)}): "empty or damaged",

		edited(tinyBPE, `"BPE"`, `"Morse"`):                          `model "Morse": this type is not implemented`,
		edited(tinyBPE, `"vocab"`, `"dropout": 0.1, "vocab"`):        `"dropout" is not implemented`,
		edited(tinyBPE, `"vocab"`, `"greedy": true, "vocab"`):        `the option "model/greedy" is not implemented`,
		edited(tinyBPE, `"a b"`, `"b a"`):                            `the merge of "b" and "a"`,
		edited(tinyBPE, `"a b"`, `"ab"`):                             "is not two tokens",
		edited(tinyBPE, `3`, `2000000000`):                           "the id 2000000000 is far beyond",
		edited(tinyBPE, `3`, `-3`):                                   "-3 is not a token id",
		edited(tinyUnigram, `"unk_id": 0`, `"unk_id": 3`):            "unk_id is 3",
		edited(tinyUnigram, `-1.5`, `1e999`):                         "is not a score",
		edited(tinyUnigram, `"Unigram"`, `"BPE"`):                    "the form of another type",
		edited(tinyUnigram, `"ab`, `"`+strings.Repeat("a", 100_000)): "limit of 1024 bytes",

		splitBy(`(a)\1`):                  `the escape \1 is not implemented`,
		splitBy(`\p{Klingon}`):            `\p{Klingon} is not implemented`,
		splitBy(`[[:alpha:]]`):            "[:alpha:] are not implemented",
		splitBy(`(?<=a+)b`):               "look-behind",
		splitBy(`(?i:é)`):                 "beyond ASCII",
		splitBy(`(?i:miss)`):              `"ss" under (?i:)`,
		splitBy(`(?x)a`):                  "is not implemented",
		splitBy(`(a*)*`):                  "may be empty",
		splitBy(`(a`):                     "not closed",
		splitBy(`a)`):                     "not opened",
		splitBy(`[a`):                     "ends too early",
		splitBy(`((ab){999}){999}`):       "limit of 4096",
		splitBy(strings.Repeat("(", 999)): "limit of 32",
	}
	maps.Copy(files, refusalsOfVersion2())
	return files
}

func TestFilesThatAreRefused(t *testing.T) {
	for file, want := range refusals() {
		if _, err := tokenizer.Parse([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.300s\n got %v\nwant %s", file, err, want)
		}
	}
}

func folder(files map[string]string) fs.FS {
	fsys := fstest.MapFS{}
	for name, content := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(content)}
	}
	return fsys
}

func idsIn(files map[string]string, text string) string {
	tok, err := tokenizer.LoadFS(folder(files), ".")
	if err != nil {
		return err.Error()
	}
	ids, err := tok.IDs(text)
	return fmt.Sprint(ids, err, tok.Defaults().MaxLength)
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for _, files := range []map[string]string{
		{"vocab.txt": tinyVocab, "tokenizer_config.json": "{\n\"strip_accents\": false, \"model_max_length\": 9}\n"},
		{"tokenizer.json": tiny(parts{processor: startTemplate})},
	} {
		want := idsIn(files, "Cafés ab rome")
		for name, save := range map[string]func(string) string{
			"a byte-order mark": func(s string) string { return "\ufeff" + s },
			"CRLF":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
			"CR":                func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
			"trailing spaces":   func(s string) string { return strings.ReplaceAll(s, "\n", " \n") },
			"no last newline":   strings.TrimSpace,
			"UTF-16": func(s string) string {
				s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
				return s
			},
		} {
			saved := map[string]string{}
			for file, content := range files {
				saved[file] = save(content)
			}
			if got := idsIn(saved, "Cafés ab rome"); got != want || !strings.Contains(got, "<nil>") {
				t.Errorf("with %s: got %s, want %s", name, got, want)
			}
		}
	}
}

func TestSettingsOfAVocabFile(t *testing.T) {
	const config = "tokenizer_config.json"
	for _, test := range []struct{ name, content, want string }{
		{"README", "", "[2 5 6 1 3] <nil> 0"},
		{config, `{"do_lower_case": false, "max_len": 7}`, "[2 1 1 3] <nil> 7"},
		{config, `{"strip_accents": false, "model_max_length": 1000000000000000019884624838656}`, "[2 4 6 1 3] <nil> 0"},
		{config, `{"cls_token": {"content": "[PAD]", "__type": "AddedToken"}, "bos_token": null}`, "[0 5 6 1 3] <nil> 0"},
		{config, `{"added_tokens_decoder": {"8": {"content": "Paris", "special": true}}}`, "[2 5 6 8 3] <nil> 0"},
		{"added_tokens.json", `{"oslo": 8, "paris": 9}`, "[2 5 6 9 3] <nil> 0"},
		{"special_tokens_map.json", `{"unk_token": "rome"}`, "[2 5 6 7 3] <nil> 0"},
		{config, `{"tokenizer_class": "BertJapaneseTokenizer"}`, `"BertJapaneseTokenizer" is not implemented`},
		{config, `{"do_basic_tokenize": false}`, "[2 5 6 1 3] <nil> 0"},
		{config, `{"do_lower_case": `, config},
		{"vocab.txt", tinyVocab + "A\n", "do_lower_case"},
		{"vocab.txt", "[UNK]\na\n", `lacks "[CLS]"`},
		{"vocab.txt", tinyVocab + "caf\xe9\n", "not valid UTF-8"},
		{"vocab.txt", "", "the vocabulary is empty"},
	} {
		files := map[string]string{"vocab.txt": tinyVocab}
		files[test.name] = test.content
		if got := idsIn(files, "Cafés Paris"); !strings.Contains(got, test.want) {
			t.Errorf("%s as %q: got %s, want %s", test.name, test.content, got, test.want)
		}
	}
}

func TestAddedTokensGetTheNextIDs(t *testing.T) {
	tok := parse(t, tiny(parts{added: added("ab:", "<new>:")}))
	for token, want := range map[string]int32{"a": 1, "ab": 3, "<new>": 6} {
		id, known := tok.ID(token)
		if back, _ := tok.Token(id); !known || id != want || back != token {
			t.Errorf("%q has the id %d, which is %q; want %d", token, id, back, want)
		}
	}
	_, hasToken := tok.ID("c")
	if _, hasID := tok.Token(7); hasToken || hasID || tok.Size() != 7 {
		t.Errorf("it has more than its 7 tokens: the size is %d", tok.Size())
	}
}

func TestMissingFile(t *testing.T) {
	if _, err := tokenizer.Load(t.TempDir() + "/tokenizer.json"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

// FuzzParse checks that whatever file loads also works without a panic, and gives offsets inside the text.
func FuzzParse(f *testing.F) {
	for file := range refusals() {
		if len(file) < 1000 {
			f.Add(file, "ab a")
		}
	}
	for i, p := range variations() {
		f.Add(p.with([]byte([]string{tinyBPE, tinyUnigram}[i%2])), " Ab\u0301 <mask> 中1. a")
	}
	for _, file := range variationsOfVersion2(func(string) json.RawMessage { return []byte(tinyBPE) }) {
		f.Add(file, " Ab\u0301 <s>\tthe 中1. a")
	}
	f.Add(inVersion2(of("PrefixSpace"), parts{
		processor: of("TemplateProcessing", `"single": [{"ids": [1, 2]}, {"seq": "A", "type_id": 1}]`),
		added:     added("é :"),
	}, []byte(strings.Replace(tinyBPE, "{", `{"byte_level": true, `, 1))), "ab é aa")
	f.Fuzz(func(t *testing.T, file, text string) {
		tok, err := tokenizer.Parse([]byte(file))
		if err != nil {
			return
		}
		e, err := encode(tok, []string{text}, tokenizer.Options{Offsets: true})
		if err != nil {
			return
		}
		if slices.ContainsFunc(e.Offsets,
			func(s tokenizer.Span) bool { return s.Start < 0 || s.End < s.Start || int(s.End) > len([]rune(text)) }) {
			t.Errorf("the offsets are %v", e.Offsets)
		}
		if whole, err := tok.Decode(e.IDs, false); err == nil && strings.Join(stream(tok, e.IDs, false), "") != whole {
			t.Errorf("the pieces are %q, and the whole is %q", stream(tok, e.IDs, false), whole)
		}
	})
}
