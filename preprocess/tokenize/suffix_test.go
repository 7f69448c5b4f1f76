package tokenize_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/preprocess/tokenize"
)

func TestARowThatIsCutKeepsItsSuffix(t *testing.T) {
	vocabulary := testenv.File(t, "vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n0\n4\nword\nanswer\n:\n")
	config := func(limit int) string {
		return fmt.Sprintf(`{version: 1, ensembles: {main: {inputs: {text: string}, outputs: {ids: t.input_ids, words: t.word_ids},
			steps: [{name: t, kind: tokenize, tokenizer: %q, max_length: %d, keep_suffix: " answer:"}]}}}`, vocabulary, limit)
	}
	plan := dagtest.Open(t, config(6), tokenize.Kind)
	dagtest.Expect(t, plan, `{"text": "word answer:"}`, `{"ids": [2, 7, 8, 9, 3], "words": [-1, 0, 1, 2, -1]}`)
	got, err := dagtest.Ask(t, plan, `{"text": "word word word word word answer:"}`)
	if err != nil || !strings.Contains(got, `"ids":[2,7,7,8,9,3],"words":[-1,0,1,-1,-1,-1]`) {
		t.Errorf("got %s, %v", got, err)
	}

	_, err = dagtest.Load(t, config(4), tokenize.Kind)
	dagtest.ExpectError(t, err, "keep_suffix", "no room")
}
