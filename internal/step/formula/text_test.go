package formula_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/step/formula"
)

func TestPositionsInTextCountCodePoints(t *testing.T) {
	for source, want := range map[string]string{
		`note[:5] + "[PER]" + note[8:]`:                   `"It’s [PER] 🙂!"`,
		`[note[5:8], note[-2:], note[:-9], note[n:n+1]]`:  `["Zoë","🙂!","It","s"]`,
		`[note[8:5], note[20:], note[-99:3], note[9:99]]`: `["","","It’","🙂!"]`,
		`note[:len(note) - 1][2:][-1:]`:                   `"🙂"`,
		`note[2]`:                                         `"’"`,
		`note[-2] + names[1][0]`:                          `"🙂É"`,
		`first(names[1]) + last(names[0])`:                `"Éë"`,
		`string(get(note, 7)) + (get(note, 11) ?? "?")`:   `"ë?"`,
		`[indexOf(note, "Z"), lastIndexOf(note, " ")]`:    `[5,8]`,
		`[indexOf(note, "x"), note | lastIndexOf("")]`:    `[-1,11]`,
		`note[indexOf(note, "🙂") + 1:]`:                   `"!"`,
		`map(names, #[1:])`:                               `["oë","va"]`,
		`let who = upper(note); who[5:8]`:                 `"ZOË"`,
		`note?.[2:3]`:                                     `"’"`,
		`string(fromJSON(doc).name[:2])`:                  `"Év"`,
		`string(fromJSON(doc).name[0])`:                   `"É"`,
		`note[5:8] == "Zoë"`:                              `true`,

		// What is not text stays as it is.
		`names[1:]`:                                      `["Éva"]`,
		`(ids * 2)[1:]`:                                  `[4,6]`,
		`(ids * 2)[1] + 1`:                               `5`,
		`string(fromJSON(doc).items[0:][0].n)`:           `"é"`,
		`string(fromJSON(doc).none?.[0].n ?? "no")`:      `"no"`,
		`string(fromJSON(doc).none?.[1:] ?? 0)`:          `"0"`,
		`[len(file), len(file[1:]), indexOf(file, "a")]`: `[4,3,3]`,
		`file[:2]`: `"é"`,
		`let rest = file[1:]; let end = rest; len(end[1:])`: `2`,
		`map(files, #[:2])`:                            `["é"]`,
		`map(files, len(#) + sum(map(names, len(#))))`: `[9]`,
	} {
		if _, got, err := eval(t, source); got != want {
			t.Errorf("%s is %s (%v), and should be %s", source, got, err, want)
		}
	}
}

func TestPositionsThatCannotBeUsed(t *testing.T) {
	for _, source := range []string{"b.label[1:]", "note[:b.index]", "b.label[0]", `indexOf(b.label, "a")`} {
		if _, _, err := eval(t, source); !errors.Is(err, formula.ErrAbsent) {
			t.Errorf("%s: %v", source, err)
		}
	}
	if _, _, err := eval(t, "note[11]"); err == nil || !strings.Contains(err.Error(), "index out of range: 11 (array length is 11)") {
		t.Errorf("got %v", err)
	}
	for source, want := range map[string]string{
		"note[0.5:]": "non-integer slice index", "indexOf(note, 1)": "cannot use int", "indexOf(note)": "not enough arguments",
	} {
		if _, _, err := compile(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
}

func TestOnlyPositionsInTextMarkAProgram(t *testing.T) {
	for want, sources := range map[bool][]string{
		true: {
			"note[1:]", `indexOf(note, "a") > 1`, "fromJSON(doc).name[0]", "get(note, 1)", "len(file)",
			`map(filter(names, # != ""), #[1:])`,
		},
		false: {
			"len(note)", "v[0]", "names[1:]", "(v * 2)[0]", "softmax(v)[1:]", "first(ids)", "m[0][1]", "file[1:]", "fromJSON(doc).name",
		},
	} {
		for _, source := range sources {
			program, _, err := compile(source)
			if err != nil {
				t.Fatalf("%s: %v", source, err)
			}
			if got := program.CountsPositions(); got != want {
				t.Errorf("%s: got %t", source, got)
			}
		}
	}
}
