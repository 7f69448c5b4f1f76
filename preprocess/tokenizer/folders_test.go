package tokenizer_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

// recordedFolder is a real model's folder with some edits, and what AutoTokenizer gave for it. testdata/folders.py writes them.
type recordedFolder struct {
	Model string
	Files []string
	Edits map[string]json.RawMessage

	MaxLength int
	PadsLeft  bool
	Pad       *int32
	Cut       []int32
	Answers   []recordedAnswer
}

// recordedAnswer has checksums for all but the ids.
type recordedAnswer struct {
	IDs                        string
	TypeIDsAndOffsets, Decoded uint32
}

type member struct {
	key   string
	value jsontext.Value
}

// membersOf keeps the order of an object's keys, by which new tokens get their ids.
func membersOf(t *testing.T, object []byte) (members []member) {
	t.Helper()
	d := jsontext.NewDecoder(bytes.NewReader(object))
	_, err := d.ReadToken()
	for err == nil && d.PeekKind() == '"' {
		var m member
		err = jsonv2.UnmarshalDecode(d, &m.key)
		if err == nil {
			err = jsonv2.UnmarshalDecode(d, &m.value)
		}
		members = append(members, m)
	}
	if err != nil {
		t.Fatal(err)
	}
	return members
}

func (r recordedFolder) files(t *testing.T) fstest.MapFS {
	t.Helper()
	files := fstest.MapFS{}
	for _, name := range r.Files {
		files[name] = &fstest.MapFile{Data: testenv.Read(t, testenv.Hub(t, "hf://"+r.Model+"/"+name))}
	}
	for name, edit := range r.Edits {
		if string(edit) == "null" {
			delete(files, name)
			continue
		}
		if name == "spm.model" { // T5's, under DeBERTa's name
			files[name] = &fstest.MapFile{Data: testenv.Read(t, testenv.Hub(t, "hf://"+r.Model+"/spiece.model"))}
			continue
		}
		members := membersOf(t, edit)
		if files[name] != nil {
			edited := func(old member) bool {
				return slices.ContainsFunc(members, func(m member) bool { return m.key == old.key })
			}
			members = append(slices.DeleteFunc(membersOf(t, files[name].Data), edited), members...)
		}
		var parts []string
		for _, m := range members {
			if string(m.value) != `"(removed)"` {
				parts = append(parts, fmt.Sprintf("%q: %s", m.key, m.value))
			}
		}
		files[name] = &fstest.MapFile{Data: []byte("{" + strings.Join(parts, ", ") + "}")}
	}
	return files
}

func spaced(numbers []int32) string { return strings.Trim(fmt.Sprint(numbers), "[]") }

func answerOf(t *testing.T, tok *tokenizer.Tokenizer, texts []string) (_ recordedAnswer, details string) {
	t.Helper()
	e, err := encode(tok, texts, tokenizer.Options{Offsets: true, SplitSpecialTokens: tok.Defaults().SplitSpecialTokens})
	if err != nil {
		t.Fatal(err)
	}
	whole, wholeErr := tok.Decode(e.IDs, false)
	plain, plainErr := tok.Decode(e.IDs, true)
	if chunks := stream(tok, e.IDs, false); wholeErr != nil || plainErr != nil || strings.Join(chunks, "") != whole {
		t.Errorf("decoding gives %q at once and %q id by id: %v, %v", whole, chunks, wholeErr, plainErr)
	}
	rest := spaced(slices.Concat(e.TypeIDs, flatten(e).Offsets))
	decoded := whole + "|" + plain
	return recordedAnswer{spaced(e.IDs), crc32.ChecksumIEEE([]byte(rest)), crc32.ChecksumIEEE([]byte(decoded))}, rest + "\n" + decoded
}

func (r recordedFolder) hasDefaults(maxLength int, pad int32, padsLeft bool) bool {
	samePad := r.Pad == nil || pad == *r.Pad
	return maxLength == r.MaxLength && padsLeft == r.PadsLeft && samePad
}

func TestFoldersAsTransformersReadsThem(t *testing.T) {
	t.Parallel()
	var recorded struct {
		Texts [][]string
		CutTo int
		Cases []recordedFolder
	}
	if err := json.Unmarshal(testenv.Read(t, "testdata/folders.json"), &recorded); err != nil {
		t.Fatal(err)
	}
	for i, want := range recorded.Cases {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Logf("%s with %.300s", want.Model, want.Edits)
			tok, err := tokenizer.LoadFS(want.files(t), ".")
			if err != nil {
				t.Fatal(err)
			}
			options := tok.Defaults()
			pad, _ := tok.PadID()
			if !want.hasDefaults(options.MaxLength, pad, tok.PadsLeft()) {
				t.Errorf("the limit is %d, the pad id %d and PadsLeft %v", options.MaxLength, pad, tok.PadsLeft())
			}
			options.MaxLength = recorded.CutTo
			if e, err := encode(tok, recorded.Texts[0], options); err != nil || !slices.Equal(e.IDs, want.Cut) {
				t.Errorf("cut: got %v, %v, want %v", e.IDs, err, want.Cut)
			}
			for at, texts := range recorded.Texts {
				if got, details := answerOf(t, tok, texts); got != want.Answers[at] {
					t.Fatalf("%q:\n got %v\nwant %v\n%s", texts, got, want.Answers[at], details)
				}
			}
		})
	}
}
