package textfile_test

import (
	"testing"

	"golang.org/x/text/encoding/charmap"

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

func TestWithLFCopiesOnlyWhatItChanges(t *testing.T) {
	if got := string(textfile.WithLF([]byte("a\r\nb\rc\r\r\n\n"))); got != "a\nb\nc\n\n\n" {
		t.Errorf("got %q", got)
	}
	if plain := []byte("a\nb"); &textfile.WithLF(plain)[0] != &plain[0] {
		t.Error("a text with no CR was copied")
	}
}

func TestAByteOrderMarkOverridesTheDeclaredEncoding(t *testing.T) {
	for _, text := range []string{"\xe9", "\xef\xbb\xbf\xc3\xa9", "\xff\xfe\xe9\x00"} {
		if got, err := textfile.Decode([]byte(text), charmap.Windows1252); err != nil || string(got) != "é" {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}
