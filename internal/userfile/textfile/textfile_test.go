package textfile_test

import (
	"testing"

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
