package tokenizer_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// realTexts returns sentences in many scripts, and so many of Debian's fortunes in each of six languages.
func realTexts(t testing.TB, each int) []string {
	t.Helper()
	texts := strings.Split(string(testenv.Read(t, "testdata/sentences.txt")), "\n")
	random := rand.New(rand.NewPCG(1, 1))
	for _, pattern := range []string{"co*", "cs/*", "de/*", "es/*", "ru/*", "chinese"} {
		var entries []string
		files, _ := filepath.Glob("/usr/share/games/fortunes/" + pattern)
		for _, file := range files {
			if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() && filepath.Ext(file) != ".dat" {
				entries = append(entries, strings.Split(string(testenv.Read(t, file)), "\n%\n")...)
			}
		}
		entries = slices.DeleteFunc(entries, func(s string) bool { return len(s) > 1500 || !utf8.ValidString(s) })
		if len(entries) == 0 {
			testenv.Missing(t, "install Debian's fortunes, fortunes-cs, fortunes-de, fortunes-es, fortunes-ru and fortunes-zh")
		}
		for range each {
			texts = append(texts, entries[random.IntN(len(entries))])
		}
	}
	return texts
}

// fragments are what the rules of tokenizers treat specially.
var fragments = [][]string{
	{" ", " ", " ", "  ", "   ", "\n", "\r\n", "\r", "\t", "\n\n", "\u00a0", "\u3000", "\u2003", "\u0085", "\u2028", "\v", "▁", "Ġ"},
	{"a", "the", "Hello", "WORLD", "ing", "tokenization", "x", "é", "ß", "İ", "Σ", "ǅ", "привет", "中", "文字", "ｱ", "Ａ", "ﬁ", "ſ", "K", "한",
		"day", "Day"},
	{"'s", "'S", "'t", "'re", "'VE", "'m", "'ll", "'Ll", "'d", "'ſ", "'", "n't", "do not", "``", "''"},
	{"1", "23", "4567", "٣", "½", "²", "Ⅻ", ".", ",", "!?", "-", "-----", "=======", "....", "_", "$", "#", "##", "/", "(", "…", "。",
		"@@", "</w>", "|"},
	{"\u0301", "\u0323", "\u0308", "\u0345", "\u0334", "\u0344", "\u0f73", "\u302e", "\U0001d165", "\u3099", "\uff9e", "\u0cc6", "\u0cc2",
		"\u0cd5", "ệ", "Å"},
	{"\u200d", "\ufe0f", "©", "™", "🙂", "👩", "🏽", "🇫", "\u0600", "क", "\u0958", "\u094d", "\u093e", "\u0e33", "\u1100", "\u1161",
		"\u11a8", "가", "ﷺ"},
	{"\x00", "\x01", "\x04", "\x1b", "\x7f", "\u00ad", "\u200b", "\ufeff", "\ufffd", "\ue000", "\U000e0041", "\U0010ffff", "\U0002b820"},
	{"[CLS]", "[SEP]", "[MASK]", "[mask]", "<s>", "</s>", "<mask>", "<unk>", "<pad>", "<|endoftext|>", "<|im_start|>", "<extra_id_1>",
		"<extra_id_10>", "<", "<0x41>"},
}

// randomText strings together fragments from a few of the groups, and now and then any character.
func randomText(random *rand.Rand) string {
	groups := []int{0, 1, random.IntN(len(fragments)), random.IntN(len(fragments)), random.IntN(len(fragments))}
	var text strings.Builder
	for range random.IntN(16) {
		group := fragments[groups[random.IntN(len(groups))]]
		switch fragment := group[random.IntN(len(group))]; random.IntN(40) {
		case 0, 1:
			text.WriteRune(random.Int32N(0x3400))
		case 2:
			text.WriteRune(random.Int32N(0x20000))
		case 3:
			text.WriteString(strings.Repeat(fragment, random.IntN(70)))
		default:
			text.WriteString(fragment)
		}
	}
	return text.String()
}

// codePoints returns texts that together hold every character below limit, each after a letter.
func codePoints(limit rune) []string {
	var texts []string
	for first := rune(0); first < limit; first += 256 {
		var text []rune
		for r := first; r < first+256 && utf8.ValidRune(r); r++ {
			text = append(text, 'a', r)
			if r%8 == 7 {
				text = append(text, ' ')
			}
		}
		texts = append(texts, string(text))
	}
	return texts
}
