package text

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/turn"
)

func TestMeteredSearchAgreesWithRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	join := func(parts []string, most int) string {
		var text strings.Builder
		for range random.IntN(most) {
			text.WriteString(parts[random.IntN(len(parts))])
		}
		return text.String()
	}
	atoms := []string{"a", "é", "a*", "b+?", ".", "|", "^", "$", `\b`, `\B`, "(?m)", "(?i)", "(?U)", "(a|ab)", "(b)?", `\s*`, `\A`, `\Qa`}
	work := turn.Shared.Begin(t.Context(), 0)
	defer work.End()
	for range 20_000 {
		pattern := join(atoms, 5)
		text := join([]string{"a", "b", "A", "é", " ", "\n"}, 10)
		s, err := newSearcher(pattern)
		if err != nil {
			if !strings.Contains(pattern, `\Q`) {
				t.Fatal(err)
			}
			continue
		}
		got, err := s.findAllMetered(&work, text)
		if want := s.FindAllStringSubmatchIndex(text, -1); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q in %q: got %v %v, want %v", pattern, text, got, err, want)
		}
		s.quickText = -1
		first, err := s.find(&work, text)
		if want := s.FindStringSubmatchIndex(text); err != nil || !reflect.DeepEqual(first, want) {
			t.Fatalf("%q in %q: the first is %v %v, want %v", pattern, text, first, err, want)
		}
	}
}

func TestManyShortMatchesAreWithinTheAllowance(t *testing.T) {
	s, err := newSearcher(`\w`)
	if err != nil {
		t.Fatal(err)
	}
	work := turn.Shared.Begin(t.Context(), 0)
	defer work.End()
	if matches, err := s.findAll(&work, strings.Repeat("a", 300_000)); len(matches) != 300_000 {
		t.Errorf("%d matches, %v", len(matches), err)
	}
}
