package tokenizer

import (
	"cmp"
	"fmt"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/model"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
)

// classes are the tokenizer classes of transformers 5 that are implemented. To add one, write a function that returns its
// parts, and list it here. testdata/folders.py records what transformers gives for each.
var classes = map[string]func(*settings, *file) *class{
	"BertTokenizer":       bert,
	"ConvBertTokenizer":   convBert,
	"DistilBertTokenizer": distilBert,
	"MPNetTokenizer":      mpnet,

	"DPRContextEncoderTokenizer":  dpr,
	"DPRQuestionEncoderTokenizer": dpr,

	"GPT2Tokenizer":    gpt2,
	"GPTNeoXTokenizer": gptNeoX,
	"RobertaTokenizer": roberta,
	"DebertaTokenizer": deberta,
	"CLIPTokenizer":    clip,
	"Qwen2Tokenizer":   qwen2,
	"Qwen3_5Tokenizer": qwen35,
	"LlamaTokenizer":   llama,
	"GemmaTokenizer":   gemma,

	"T5Tokenizer":         t5,
	"XLMRobertaTokenizer": xlmRoberta,
	"CamembertTokenizer":  camembert,
	"AlbertTokenizer":     albert,
	"DebertaV2Tokenizer":  debertaV2,
}

// Templates for class.single and class.pair, and tokens that several classes share.
const (
	bertSingle  = "cls_token A sep_token"
	bertPair    = "cls_token A sep_token B:1 sep_token:1"
	robertaPair = "cls_token A sep_token sep_token B sep_token"
	xlmSingle   = "bos_token A eos_token"
	xlmPair     = "bos_token A eos_token eos_token B eos_token"
	endOfText   = "<|endoftext|>"
	// wordStart stands for a space in SentencePiece's vocabularies.
	wordStart = "▁"
)

func bertTokens() map[string]string {
	return map[string]string{"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]", "mask_token": "[MASK]"}
}

func debertaTokens() map[string]string {
	tokens := bertTokens()
	tokens["bos_token"] = "[CLS]"
	tokens["eos_token"] = "[SEP]"
	return tokens
}

func robertaTokens() map[string]string {
	return map[string]string{
		"bos_token": "<s>", "eos_token": "</s>", "sep_token": "</s>", "cls_token": "<s>",
		"unk_token": "<unk>", "pad_token": "<pad>", "mask_token": "<mask>",
	}
}

func list(components ...*spec.Component) []*spec.Component { return components }

func replace(kind, pattern, content string) *spec.Component {
	return component("Replace", options{"pattern": options{kind: pattern}, "content": content})
}

func splitBy(kind, pattern, behavior string, invert bool) *spec.Component {
	return component("Split", options{"pattern": options{kind: pattern}, "behavior": behavior, "invert": invert})
}

func metaspace(scheme string, split bool) *spec.Component {
	return component("Metaspace", options{"replacement": wordStart, "prepend_scheme": scheme, "split": split})
}

func prependScheme(always bool, otherwise string) string {
	if always {
		return "always"
	}
	return otherwise
}

func bert(s *settings, _ *file) *class {
	return &class{
		model: &model.Config{
			Type:         "WordPiece",
			Unknown:      new(cmp.Or(s.content("unk_token"), "[UNK]")),
			Prefix:       "##",
			MaxWordChars: new(100),
		},
		normalizers: list(component("BertNormalizer", options{
			"clean_text":           true,
			"lowercase":            s.onUnlessOff("do_lower_case"),
			"handle_chinese_chars": s.onUnlessOff("tokenize_chinese_chars"),
			"strip_accents":        s.flags["strip_accents"],
		})),
		preTokenizers: list(component("BertPreTokenizer", nil)),
		decoders:      list(component("WordPiece", options{"prefix": "##", "cleanup": true})),
		single:        bertSingle,
		pair:          bertPair,
		tokens:        bertTokens(),
		givesTypeIDs:  true,
	}
}

// convBert has no constructor of its own in transformers, which therefore leaves its tokenizer.json as it is.
func convBert(s *settings, f *file) *class {
	c := bert(s, f)
	if !f.onlyVocab {
		c.model = nil
	}
	return c
}

// dpr lowers the text whatever its settings say.
func dpr(s *settings, f *file) *class {
	s.flags["do_lower_case"] = new(true)
	return bert(s, f)
}

func distilBert(s *settings, f *file) *class {
	c := bert(s, f)
	c.givesTypeIDs = false
	return c
}

func mpnet(s *settings, f *file) *class {
	c := distilBert(s, f)
	c.pair = robertaPair
	c.trims = []bool{false}
	c.tokens = robertaTokens()
	c.tokens["unk_token"] = "[UNK]"
	c.maskTakesSpace = true
	return c
}

func gpt2(s *settings, _ *file) *class {
	return &class{
		model:         &model.Config{Type: "BPE"},
		preTokenizers: list(component("ByteLevel", options{"add_prefix_space": s.flag("add_prefix_space", false)})),
		decoders:      list(component("ByteLevel", nil)),
		tokens:        map[string]string{"unk_token": endOfText, "bos_token": endOfText, "eos_token": endOfText},
	}
}

func gptNeoX(s *settings, f *file) *class {
	c := gpt2(s, f)
	c.normalizers = list(component("NFC", nil))
	c.single = "A"
	c.pair = "A B:1"
	c.tokens["pad_token"] = "<|padding|>"
	return c
}

func roberta(s *settings, f *file) *class {
	c := gpt2(s, f)
	c.single = bertSingle
	c.pair = robertaPair
	c.tokens = robertaTokens()
	if s.flag("trim_offsets", true) {
		c.trims = []bool{s.flag("add_prefix_space", false)}
	}
	return c
}

func deberta(s *settings, f *file) *class {
	c := gpt2(s, f)
	c.single = bertSingle
	c.pair = robertaPair
	c.tokens = debertaTokens()
	c.givesTypeIDs = true
	return c
}

func clip(s *settings, _ *file) *class {
	const (
		words   = `<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+`
		wordEnd = "</w>"
	)
	return &class{
		model:         &model.Config{Type: "BPE", Suffix: wordEnd, Unknown: new(cmp.Or(s.content("unk_token"), endOfText))},
		normalizers:   list(component("NFC", nil), replace("Regex", `\s+`, " "), component("Lowercase", nil)),
		preTokenizers: list(splitBy("Regex", words, "Removed", true), component("ByteLevel", options{"add_prefix_space": false})),
		decoders:      list(component("ByteLevel", nil)),
		single:        xlmSingle,
		pair:          xlmPair,
		tokens: map[string]string{
			"unk_token": endOfText, "bos_token": "<|startoftext|>", "eos_token": endOfText, "pad_token": endOfText,
		},
		wordEnd: wordEnd,
	}
}

func qwen(s *settings, words string) *class {
	return &class{
		model:       &model.Config{Type: "BPE"},
		normalizers: list(component("NFC", nil)),
		preTokenizers: list(
			splitBy("Regex", `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?`+words+`[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
				"Isolated", false),
			component("ByteLevel", options{"add_prefix_space": s.flag("add_prefix_space", false), "use_regex": false}),
		),
		decoders: list(component("ByteLevel", nil)),
		tokens:   map[string]string{"unk_token": endOfText, "eos_token": endOfText, "pad_token": endOfText},
	}
}

func qwen2(s *settings, _ *file) *class {
	c := qwen(s, `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+`)
	c.resetsSpecial = true
	return c
}

func qwen35(s *settings, _ *file) *class {
	return qwen(s, `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+`)
}

func byteFallbackDecoders() []*spec.Component {
	return list(replace("String", wordStart, " "), component("ByteFallback", nil), component("Fuse", nil))
}

func llama(s *settings, _ *file) *class {
	addsSpace := s.onUnlessOff("add_prefix_space")
	scheme := "never"
	if addsSpace {
		scheme = prependScheme(s.flag("legacy", false), "first")
	}
	return &class{
		model:         &model.Config{Type: "BPE", FuseUnknown: true, ByteFallback: true},
		preTokenizers: list(metaspace(scheme, false)),
		decoders:      append(byteFallbackDecoders(), when(addsSpace, component("Strip", options{"content": " ", "start": 1, "stop": 0}))),
		tokens:        map[string]string{"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"},
		padsLeft:      true,
	}
}

func gemma(s *settings, _ *file) *class {
	return &class{
		model: &model.Config{
			Type:         "BPE",
			FuseUnknown:  true,
			ByteFallback: true,
			Unknown:      new(cmp.Or(s.content("unk_token"), "<unk>")),
		},
		normalizers: list(replace("String", " ", wordStart)),
		decoders:    byteFallbackDecoders(),
		tokens: map[string]string{
			"unk_token": "<unk>", "bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>", "mask_token": "<mask>",
		},
		padsLeft: true,
	}
}

// sentencePiece returns what the classes with a Unigram vocabulary share.
func sentencePiece(f *file, unknownID int32, addsSpace bool) *class {
	spaces := metaspace(prependScheme(addsSpace, "never"), true)
	return &class{
		model:         &model.Config{Type: "Unigram", UnknownID: &unknownID},
		normalizers:   list(f.findNormalizer("Precompiled")),
		preTokenizers: list(component("WhitespaceSplit", nil), spaces),
		decoders:      list(spaces),
	}
}

func t5(s *settings, f *file) *class {
	c := sentencePiece(f, 2, true)
	c.single = "A eos_token"
	c.pair = "A eos_token B eos_token"
	c.tokens = map[string]string{"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
	for i := range *cmp.Or(s.extraIDs, new(uint16(100))) {
		c.extra = append(c.extra, plainToken(fmt.Sprintf("<extra_id_%d>", i)))
	}
	return c
}

func xlmRoberta(s *settings, f *file) *class {
	c := sentencePiece(f, 3, s.flag("add_prefix_space", true))
	c.single = xlmSingle
	c.pair = xlmPair
	c.tokens = robertaTokens()
	return c
}

func camembert(s *settings, f *file) *class {
	c := xlmRoberta(s, f)
	c.model.UnknownID = new(max(f.Model.Vocab.Index(cmp.Or(s.content("unk_token"), "<unk>")), 0))
	c.extra = []namedToken{plainToken("<s>NOTUSED"), plainToken("</s>NOTUSED"), plainToken("<unk>NOTUSED")}
	c.maskTakesSpace = true
	return c
}

func albert(s *settings, f *file) *class {
	c := sentencePiece(f, 1, s.flag("add_prefix_space", true))
	strips := !s.flag("keep_accents", false)
	c.normalizers = list(
		replace("String", "``", `"`),
		replace("String", "''", `"`),
		when(strips, component("NFKD", nil)),
		when(strips, component("StripAccents", nil)),
		when(s.flag("do_lower_case", true), component("Lowercase", nil)),
		f.findNormalizer("Precompiled"),
	)
	c.single = bertSingle
	c.pair = bertPair
	c.prefersFileLayout = true
	c.tokens = debertaTokens()
	c.tokens["unk_token"] = "<unk>"
	c.tokens["pad_token"] = "<pad>"
	return c
}

func debertaV2(s *settings, f *file) *class {
	unknownID := f.Model.Vocab.Index(cmp.Or(s.content("unk_token"), "[UNK]"))
	switch {
	case unknownID < 0 && f.onlyVocab:
		unknownID = *cmp.Or(f.Model.UnknownID, new(int32(1)))
	case unknownID < 0:
		unknownID = *cmp.Or(s.unknownID, new(int32(1)))
	}
	stripEnd := component("Strip", options{"strip_right": true})
	normalizers := list(replace("Regex", `\s{2,}|[\n\r\t]`, " "), component("NFC", nil), stripEnd)
	if charsmap := f.findNormalizer("Precompiled"); charsmap != nil {
		normalizers = list(charsmap, stripEnd, replace("Regex", " {2,}", " "))
	}
	spaces := metaspace(prependScheme(s.flag("add_prefix_space", true), "first"), true)
	return &class{
		model:         &model.Config{Type: "Unigram", UnknownID: &unknownID},
		normalizers:   append(list(when(s.flag("do_lower_case", false), component("Lowercase", nil))), normalizers...),
		preTokenizers: list(when(s.flag("split_by_punct", false), component("Punctuation", nil)), spaces),
		decoders:      list(spaces),
		single:        bertSingle,
		pair:          bertPair,
		tokens:        debertaTokens(),
		extra:         f.controlPieces,
		givesTypeIDs:  true,
	}
}
