package tokenizer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/spec"
)

// roles are the keys of the special tokens that every class has, in the order in which new ones get their ids.
var roles = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// namedToken is a token of the settings. One that is given as a string is special.
type namedToken struct {
	Type       string `json:"__type"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LStrip     bool   `json:"lstrip"`
	RStrip     bool   `json:"rstrip"`
	Normalized *bool  `json:"normalized"`
	Special    bool   `json:"special"`

	plain bool // given as a string, without options
}

func plainToken(content string) namedToken {
	return namedToken{Content: content, Special: true, plain: true}
}

// UnmarshalJSON reads either form.
func (n *namedToken) UnmarshalJSON(data []byte) error {
	if jsontext.Value(data).Kind() == '{' {
		type withoutMethods namedToken
		return spec.Unmarshal(data, (*withoutMethods)(n))
	}
	*n = plainToken("")
	return json.Unmarshal(data, &n.Content)
}

// added returns the token with all its options. Unless it says otherwise, a token is normalized if it is not special.
func (n namedToken) added() addedToken {
	return addedToken{
		Content:    n.Content,
		SingleWord: n.SingleWord,
		LStrip:     n.LStrip,
		RStrip:     n.RStrip,
		Normalized: *cmp.Or(n.Normalized, new(!n.Special)),
		Special:    n.Special,
	}
}

// tokenSettings are the added and special tokens of all the files but tokenizer.json.
type tokenSettings struct {
	// listed is added_tokens_decoder, and older is added_tokens.json, which counts only without that.
	listed, older map[int64]namedToken
	// numbered has every token to which some file gives an id, once addedTokens has been called.
	numbered map[int64]namedToken
	// named has the special tokens by their keys, with no content for null. ownRoles lists the keys that are not roles.
	named    map[string]namedToken
	ownRoles []string
	// extra is extra_special_tokens, and additional its older name. inConfig is what tokenizer_config.json has of either.
	extra, additional, inConfig []namedToken
}

// isTokenKey reports whether a key of the settings gives tokens.
func isTokenKey(key string, value jsontext.Value) bool {
	switch key {
	case "added_tokens_decoder", "additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens":
		return true
	}
	isToken := value.Kind() == '"' || value.Kind() == '{'
	isOwnRole := isToken && strings.HasSuffix(key, "_token")
	return isOwnRole || slices.Contains(roles, key)
}

func (s *tokenSettings) setTokens(key string, value jsontext.Value) error {
	switch {
	case key == "added_tokens_decoder":
		return spec.Unmarshal(value, &s.listed)
	case strings.HasSuffix(key, "_token"):
		return s.setNamed(key, value)
	case value.Kind() == '{':
		return eachMember(value, s.setNamed)
	case key == "additional_special_tokens":
		return spec.Unmarshal(value, &s.additional)
	}
	var tokens []namedToken
	err := spec.Unmarshal(value, &tokens)
	if tokens != nil {
		s.extra = append(append([]namedToken{}, s.extra...), tokens...)
	}
	return err
}

func (s *tokenSettings) setNamed(key string, value jsontext.Value) error {
	var token namedToken
	if err := spec.Unmarshal(value, &token); err != nil {
		return err
	}
	s.putNamed(key, token)
	return nil
}

func (s *tokenSettings) putNamed(key string, token namedToken) {
	if s.named == nil {
		s.named = map[string]namedToken{}
	}
	if _, known := s.named[key]; !known && !slices.Contains(roles, key) {
		s.ownRoles = append(s.ownRoles, key)
	}
	token.Special = true
	s.named[key] = token
}

// setSpecialFileKey takes one key of special_tokens_map.json, which overrides tokenizer_config.json.
func (s *settings) setSpecialFileKey(key string, value jsontext.Value) error {
	if key == "additional_special_tokens" && s.inConfig != nil { // transformers has renamed that list by now
		return nil
	}
	s.hasStrayKeys = s.hasStrayKeys || !isTokenKey(key, value)
	err := s.set(key, value)
	if key == "extra_special_tokens" && value.Kind() == '[' && len(s.additional) > 0 && s.inConfig != nil {
		s.extra = append(slices.Clone(s.inConfig), s.extra...)
	}
	return err
}

// setAddedFileToken takes one token of added_tokens.json, with its id.
func (s *tokenSettings) setAddedFileToken(content string, value jsontext.Value) error {
	var id int64
	if err := decodeSetting(value, &id); err != nil {
		return err
	}
	same := func(token namedToken) bool { return token.Content == content }
	special := slices.ContainsFunc(s.inConfig, same) || slices.ContainsFunc(s.extra, same) ||
		slices.ContainsFunc(roles, func(role string) bool { return same(s.named[role]) })
	if s.older == nil {
		s.older = map[int64]namedToken{}
	}
	s.older[id] = namedToken{Content: content, Special: special, Normalized: new(!special)}
	return nil
}

// extraTokens returns the special tokens that have no key, or the usual ones if the files list none.
func (s *tokenSettings) extraTokens(usual []namedToken) []namedToken {
	switch {
	case len(s.extra) > 0:
		return s.extra
	case s.additional != nil:
		return s.additional
	case s.extra != nil:
		return s.extra
	}
	return usual
}

// content returns the text of the special token with some key, or "".
func (s *tokenSettings) content(key string) string { return s.named[key].Content }

// isListed reports whether some file gives an id to a token.
func (s *tokenSettings) isListed(content string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.numbered)), func(token namedToken) bool { return token.Content == content })
}

// namedTokens returns the special tokens that have a key.
func (s *tokenSettings) namedTokens() []namedToken {
	var tokens []namedToken
	for _, key := range slices.Concat(roles, s.ownRoles) {
		if token := s.named[key]; token.Content != "" {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

func (s *tokenSettings) specialTokens() []namedToken {
	return append(s.namedTokens(), s.extraTokens(nil)...)
}

// noteSpecialTokens keeps what NamedTokens and IsSpecial tell.
func (t *Tokenizer) noteSpecialTokens(s *tokenSettings) {
	t.named = map[string]string{}
	for key, token := range s.named {
		if token.Content != "" {
			t.named[key] = token.Content
		}
	}
	for _, token := range s.specialTokens() {
		if id, ok := t.ID(token.Content); ok {
			t.specialIDs = append(t.specialIDs, id)
		}
	}
}

// addedTokens returns what transformers adds to a vocabulary, in its order. inFile are those of tokenizer.json.
// With keep, the tokenizer starts out with them; a class that builds its own takes them only if nothing else lists any.
func (s *tokenSettings) addedTokens(inFile []addedToken, keep bool) []addedToken {
	byID := map[int64]namedToken{}
	maps.Copy(byID, s.older)
	maps.Copy(byID, s.listed)
	s.numbered = byID
	var tokens []addedToken
	present := map[string]addedToken{}
	named := map[string]bool{}
	for _, token := range inFile {
		if s.listed == nil {
			byID[token.ID] = namedToken{
				Content:    token.Content,
				SingleWord: token.SingleWord,
				LStrip:     token.LStrip,
				RStrip:     token.RStrip,
				Normalized: &token.Normalized,
				Special:    token.Special,
			}
		}
		if keep {
			token.ID = 0
			tokens = append(tokens, token)
			present[token.Content] = token
		}
	}
	for _, token := range s.namedTokens() {
		named[token.Content] = true
	}
	add := func(token namedToken) {
		token.Special = token.Special || named[token.Content]
		tokens = append(tokens, token.added())
		present[token.Content] = token.added()
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if token := byID[id]; present[token.Content] != token.added() {
			add(token)
		}
	}
	for _, token := range s.specialTokens() {
		if _, known := present[token.Content]; !known {
			add(token)
		}
	}
	return tokens
}
