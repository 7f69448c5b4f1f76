package tokenizer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/textfile"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/decode"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/model"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/normalize"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/split"
)

// saneLength is the largest model_max_length that is taken as a limit. Transformers writes 1e30 for none.
const saneLength = 1 << 24

// settings is what we read of tokenizer_config.json. Beside a tokenizer.json, only the length, the side
// and the pad token count.
type settings struct {
	MaxLength      float64 `json:"model_max_length"`
	OldMaxLength   float64 `json:"max_len"`
	TruncationSide string  `json:"truncation_side"`
	specialTokens

	Class         string               `json:"tokenizer_class"`
	Lowercase     *bool                `json:"do_lower_case"`
	StripAccents  *bool                `json:"strip_accents"`
	ChineseChars  *bool                `json:"tokenize_chinese_chars"`
	BasicTokenize *bool                `json:"do_basic_tokenize"`
	NeverSplit    []string             `json:"never_split"`
	Added         map[int32]addedToken `json:"added_tokens_decoder"`
}

// specialTokens is part of settings, and the whole of special_tokens_map.json.
type specialTokens struct {
	Unknown    namedToken   `json:"unk_token"`
	SEP        namedToken   `json:"sep_token"`
	Pad        namedToken   `json:"pad_token"`
	CLS        namedToken   `json:"cls_token"`
	Mask       namedToken   `json:"mask_token"`
	BOS        namedToken   `json:"bos_token"`
	EOS        namedToken   `json:"eos_token"`
	Additional []namedToken `json:"additional_special_tokens"`
}

// namedToken is a special token, as a string or with its options.
type namedToken addedToken

// UnmarshalJSONFrom reads either form.
func (n *namedToken) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '{' {
		return json.UnmarshalDecode(d, (*addedToken)(n))
	}
	return json.UnmarshalDecode(d, &n.Content)
}

// folder is where a tokenizer's file is.
type folder struct {
	fsys fs.FS
	dir  string
}

// read decodes a JSON file, if it is there.
func (f folder) read(name string, into any) error {
	data, err := readFile(f.fsys, path.Join(f.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into, jsontext.AllowDuplicateNames(true)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// adopt takes the defaults and the pad token from config.
func (t *Tokenizer) adopt(config *settings) {
	if length := cmp.Or(config.MaxLength, config.OldMaxLength); length >= 1 && length <= saneLength {
		t.defaults.MaxLength = int(length)
	}
	t.defaults.KeepEnd, t.pad = config.TruncationSide == "left", -1
	if id, ok := t.ID(config.Pad.Content); ok && config.Pad.Content != "" {
		t.pad = id
		return
	}
	for _, usual := range []string{"<pad>", "[PAD]"} {
		if id, ok := t.ID(usual); ok {
			t.pad = id
			return
		}
	}
}

// bertClasses are the tokenizers of transformers that treat a vocab.txt as BERT does.
var bertClasses = []string{"", "Bert", "DistilBert", "Electra", "MobileBert", "SqueezeBert", "ConvBert", "MPNet"}

// fromVocab builds BERT's tokenizer from a vocab.txt, as transformers does.
func fromVocab(data []byte, config *settings, beside folder) (*Tokenizer, error) {
	class := strings.TrimSuffix(strings.TrimSuffix(config.Class, "Fast"), "Tokenizer")
	switch {
	case !utf8.Valid(data):
		return nil, errors.New("the file is not valid UTF-8: save it in that encoding")
	case !slices.Contains(bertClasses, class):
		return nil, fmt.Errorf("the tokenizer_class %.60q is not implemented: %s", config.Class, howToConvert)
	case config.BasicTokenize != nil && !*config.BasicTokenize, len(config.NeverSplit) > 0:
		return nil, fmt.Errorf("do_basic_tokenize: false and never_split are not implemented: %s", howToConvert)
	}
	tokens, err := config.addedTokens(beside)
	if err != nil {
		return nil, err
	}
	wordPiece := model.Config{Type: "WordPiece", Unknown: &config.Unknown.Content, Prefix: "##", MaxWordChars: new(100)}
	for line := range bytes.Lines(textfile.WithLF(data)) {
		wordPiece.Vocab.Add(bytes.TrimRight(line, " \t\n")) // no word ends in a space, so such a token would never be found
	}
	t := &Tokenizer{splitter: split.Bert(), decoder: decode.WordPiece()}
	if t.model, err = model.New(&wordPiece, false); err != nil {
		return nil, err
	}
	if config.Lowercase == nil && t.model.ID([]byte("A")) >= 0 {
		return nil, errors.New("the vocabulary has capital letters, but nothing says whether to keep them: " +
			`put a tokenizer_config.json with {"do_lower_case": false} or true beside it`)
	}
	t.normalizer = normalize.Bert(normalize.BertOptions{
		CleanText: true, StripAccents: config.StripAccents,
		HandleChineseChars: config.ChineseChars == nil || *config.ChineseChars,
		Lowercase:          config.Lowercase == nil || *config.Lowercase,
	})
	cls, sep := t.model.ID([]byte(config.CLS.Content)), t.model.ID([]byte(config.SEP.Content))
	if cls < 0 || sep < 0 {
		return nil, fmt.Errorf("the vocabulary lacks %.40q or %.40q: name its own as cls_token and sep_token in tokenizer_config.json",
			config.CLS.Content, config.SEP.Content)
	}
	if t.layout = bertLayout(cls, sep); class == "MPNet" {
		t.layout = robertaLayout(cls, sep)
		t.layout.trims = []bool{false}
	}
	if err := t.addTokens(tokens); err != nil {
		return nil, err
	}
	t.adopt(config)
	return t, nil
}

// addedTokens gives BERT's names to the special tokens that have none, and lists the added tokens in the order of their ids.
func (s *settings) addedTokens(beside folder) ([]addedToken, error) {
	if s.Added == nil { // Older folders keep them in two files of their own.
		var ids map[string]int32
		if err := errors.Join(beside.read("special_tokens_map.json", &s.specialTokens), beside.read("added_tokens.json", &ids)); err != nil {
			return nil, err
		}
		s.Added = map[int32]addedToken{}
		for content, id := range ids {
			s.Added[id] = addedToken{Content: content, Normalized: true}
		}
	}
	for name, token := range map[string]*namedToken{"[UNK]": &s.Unknown, "[SEP]": &s.SEP, "[PAD]": &s.Pad, "[CLS]": &s.CLS, "[MASK]": &s.Mask} {
		token.Content = cmp.Or(token.Content, name)
	}
	var tokens []addedToken
	listed := map[string]addedToken{}
	for _, id := range slices.Sorted(maps.Keys(s.Added)) {
		tokens, listed[s.Added[id].Content] = append(tokens, s.Added[id]), s.Added[id]
	}
	for _, token := range append([]namedToken{s.BOS, s.EOS, s.Unknown, s.SEP, s.Pad, s.CLS, s.Mask}, s.Additional...) {
		if token.Special = true; !listed[token.Content].Special {
			tokens = append(tokens, addedToken(token))
		}
	}
	return tokens, nil
}
