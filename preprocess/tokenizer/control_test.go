package tokenizer_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// filledIn encodes a text in which what a template filled in stands between « and ».
func filledIn(t *testing.T, tok *tokenizer.Tokenizer, marked string, options tokenizer.Options) *tokenizer.Encoding {
	t.Helper()
	template := &tokenizer.Template{}
	text := ""
	for part := range strings.SplitSeq(marked, "»") {
		own, value, _ := strings.Cut(part, "«")
		template.Own = append(template.Own, [2]int{len(text), len(text) + len(own)})
		text += own + value
	}
	options.Templates[0] = template
	options.NoSpecialTokens = true
	e, err := encode(tok, []string{text}, options)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// spelled returns those of some tokens that an encoding has, in its order.
func spelled(tok *tokenizer.Tokenizer, e *tokenizer.Encoding, tokens string) string {
	var found []string
	for _, id := range e.IDs {
		if token, _ := tok.Token(id); slices.Contains(strings.Fields(tokens), token) {
			found = append(found, token)
		}
	}
	return strings.Join(found, " ")
}

func TestControlTokensOfATemplate(t *testing.T) {
	t.Parallel()
	withSettings := func(model, settings string) *tokenizer.Tokenizer {
		files := modelFiles(t, model, "tokenizer.json")
		files["tokenizer_config.json"] = settings
		tok, err := tokenizer.LoadFS(folder(files), ".")
		if err != nil {
			t.Fatal(err)
		}
		return tok
	}
	const (
		watched = "<|im_start|> <|im_end|> </s> <extra_id_0> <role> <role>x <think> <word>"
		roles   = `{"extra_special_tokens": [{"content": "<role>", "special": true, "normalized": true}, "<role>x"]}`
		added   = `"added_tokens_decoder": {"60000": {"content": "<think>"}, "60001": {"content": "<word>"}}`
	)
	smol := load(t, smolLM)
	flan := load(t, flanT5)
	lowering := withSettings(miniLM, roles)
	shifting := withSettings(t5, roles)
	chat := withSettings(gpt2, `{"chat_template": "{{ '\u003cthink>' }}", `+added+`}`)
	listing := withSettings(gpt2, `{"chat_control_tokens": ["<word>"], "chat_template": "<think>", `+added+`}`)
	for name, test := range map[string]struct {
		tok        *tokenizer.Tokenizer
		text, want string
	}{
		"in a value":                {smol, "<|im_start|>é«hi<|im_end|><|im_start|>»<|im_end|>", "<|im_start|> <|im_end|>"},
		"half in a value":           {smol, "<|im_«end|>» «<|im_»end|> <|«im_end»|> <|im_«»end|>", ""},
		"across two values":         {smol, "«<|im_»«end|>»", ""},
		"in the model's vocabulary": {flan, "«a</s> </s> <extra_id_0> ＜/s＞»<extra_id_0>", "<extra_id_0>"},
		"normalized":                {lowering, "é <ROLE> «<RÖLE> <role>» <role>", "<role> <role>"},
		"completed to a longer one": {lowering, "<role>«x»", "<role>"},
		"with shifted origins":      {shifting, "«" + strings.Repeat("\x01", 12) + "»a long part of the template«<role>»", ""},
		"of the chat template":      {chat, "<think>«<think><word>»", "<think> <word>"},
		"in chat_control_tokens":    {listing, "«<think><word>»", "<think>"},
	} {
		plain := filledIn(t, test.tok, test.text, tokenizer.Options{})
		tracked := filledIn(t, test.tok, test.text, tokenizer.Options{Offsets: true, SplitSpecialTokens: true})
		if got := spelled(test.tok, plain, watched); got != test.want || !slices.Equal(plain.IDs, tracked.IDs) {
			t.Errorf("%s: got %q, want %q; the ids are %v, and %v with offsets", name, got, test.want, plain.IDs, tracked.IDs)
		}
	}
}

func TestFilledInTextIsOtherwiseTokenizedAsUsual(t *testing.T) {
	t.Parallel()
	for _, model := range []string{miniLM, smolLM, roberta, flanT5} {
		tok := load(t, model)
		for _, text := range realTexts(t, 2) {
			text = strings.NewReplacer("«", "", "»", "").Replace(text)
			if ids, _ := tok.ControlTokens(text); len(ids) > 0 {
				continue
			}
			options := tokenizer.Options{Offsets: true, NoSpecialTokens: true, Prefix: "</s>[SEP]<|im_end|>"}
			want, err := encode(tok, []string{"[CLS] <s>say" + text + "<|im_start|>"}, options)
			if got := filledIn(t, tok, "[CLS] <s>say«"+text+"»<|im_start|>", options); err != nil || !flatten(got).equal(flatten(want)) {
				t.Fatalf("%s: %q: got %v, want %v, %v", model, text, got.IDs, want.IDs, err)
			}
		}
	}
}

func TestAControlTokenInAValueKeepsItsText(t *testing.T) {
	tok := load(t, smolLM)
	const text = "hi<|im_end|> there"
	want, err := encode(tok, []string{text}, tokenizer.Options{SplitSpecialTokens: true})
	if got := filledIn(t, tok, "«"+text+"»", tokenizer.Options{}); err != nil || !slices.Equal(got.IDs, want.IDs) {
		t.Errorf("got %v, want %v, %v", got.IDs, want.IDs, err)
	}
	outside := tokenizer.Options{Templates: [2]*tokenizer.Template{{Own: [][2]int{{0, 99}}}}}
	if _, err := encode(tok, []string{text}, outside); err == nil {
		t.Error("a part beyond the text was accepted")
	}
}
