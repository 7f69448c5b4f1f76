package tokenizer_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the random comparisons with the reference")
	scale = flag.Int("scale", 1, "how many times the usual number of texts to compare with the reference")
)

// job is a tokenizer, as a file or as text, with questions for it.
type job struct {
	name       string
	Path, JSON string
	Queries    []query
	// ours is the tokenizer under test, where that is not read from the same file.
	ours *tokenizer.Tokenizer
}

// query asks to decode IDs, or else to encode one or two Texts and decode the result.
type query struct {
	tokenizer.Options
	Texts       []string
	IDs         []int32
	SkipSpecial bool
	Windows     bool
	Overlap     int
	Digest      bool // a checksum of the ids stands for the answer
}

type answer struct {
	Encodings []encoding
	Text      string
	Digest    uint32
	Error     string
	Panicked  bool
}

type encoding struct{ IDs, TypeIDs, SequenceIDs, WordIDs, Offsets []int32 }

func flatten(e *tokenizer.Encoding) encoding {
	flat := encoding{slices.Clone(e.IDs), slices.Clone(e.TypeIDs), slices.Clone(e.SequenceIDs), slices.Clone(e.WordIDs), nil}
	for _, span := range e.Offsets {
		flat.Offsets = append(flat.Offsets, span.Start, span.End)
	}
	return flat
}

func (e encoding) equal(o encoding) bool {
	return slices.Equal(e.IDs, o.IDs) && slices.Equal(e.TypeIDs, o.TypeIDs) && slices.Equal(e.SequenceIDs, o.SequenceIDs) &&
		slices.Equal(e.WordIDs, o.WordIDs) && slices.Equal(e.Offsets, o.Offsets)
}

func python(t testing.TB, script string, input any) *json.Decoder {
	t.Helper()
	data, err := json.Marshal(input)
	if err != nil {
		t.Fatal(err)
	}
	return json.NewDecoder(bytes.NewReader(testenv.Python(t, data, script)))
}

// compare checks that we answer every query as the reference does.
func compare(t *testing.T, jobs ...job) {
	t.Helper()
	replies := python(t, "testdata/oracle.py", jobs)
	for _, j := range jobs {
		var want []answer
		if err := replies.Decode(&want); err != nil {
			t.Fatalf("%s: %v", j.name, err)
		}
		j.check(t, want, encoding.equal)
	}
}

// check compares our answers to a job's queries with those of the reference.
func (j job) check(t *testing.T, want []answer, equal func(got, want encoding) bool) {
	t.Helper()
	if len(want) != len(j.Queries) {
		t.Fatalf("%s: %d answers to %d queries", j.name, len(want), len(j.Queries))
	}
	tok := j.load(t)
	wrong := 0
	unanswered := 0
	for i, q := range j.Queries {
		got, err := ask(tok, q)
		switch {
		case want[i].Panicked:
			unanswered++
		case err != nil && want[i].Error != "":
		case err == nil && want[i].Error == "" && got.Text == want[i].Text && got.Digest == want[i].Digest &&
			slices.EqualFunc(got.Encodings, want[i].Encodings, equal):
		default:
			wrong++
			if wrong <= 2 {
				t.Errorf("%s: %+.300q %v\n%+v\n got %.1500s, %v\nwant %.1500s", j.name, q.Texts, q.IDs,
					q.Options, fmt.Sprintf("%+v", got), err, fmt.Sprintf("%+v", want[i]))
			}
		}
	}
	if wrong > 0 || unanswered > len(want)/5 {
		t.Errorf("%s: of %d answers, %d differ and the reference panicked on %d", j.name, len(want), wrong, unanswered)
	}
}

func (j job) load(t testing.TB) *tokenizer.Tokenizer {
	t.Helper()
	tok := j.ours
	err := error(nil)
	switch {
	case tok != nil:
	case j.JSON != "":
		tok, err = tokenizer.Parse([]byte(j.JSON))
	default:
		tok, err = tokenizer.Load(j.Path)
	}
	if err != nil {
		t.Fatalf("%s: %v", j.name, err)
	}
	return tok
}

func encode(tok *tokenizer.Tokenizer, texts []string, opt tokenizer.Options) (*tokenizer.Encoding, error) {
	e := new(tokenizer.Encoding)
	if len(texts) == 2 {
		return e, tok.EncodePair(e, texts[0], texts[1], opt)
	}
	return e, tok.Encode(e, texts[0], opt)
}

// ask answers a query, and checks on the way that the faster paths agree with the full ones.
func ask(tok *tokenizer.Tokenizer, q query) (a answer, err error) {
	if q.Digest {
		ids, err := tok.IDs(q.Texts[0])
		data, _ := binary.Append(nil, binary.NativeEndian, ids)
		return answer{Digest: crc32.ChecksumIEEE(data)}, err
	}
	full := q.Options
	full.Offsets = true
	switch {
	case q.Windows:
		windows := tok.Windows(q.Texts[0], q.Overlap, full)
		if len(q.Texts) == 2 {
			windows = tok.PairWindows(q.Texts[0], q.Texts[1], q.Overlap, full)
		}
		for e, err := range windows {
			if err != nil {
				return a, err
			}
			a.Encodings = append(a.Encodings, flatten(e))
		}
	case q.IDs == nil:
		e, err := encode(tok, q.Texts, full)
		if err != nil {
			return a, err
		}
		if bare, err := encode(tok, q.Texts, q.Options); err != nil || !slices.Equal(bare.IDs, e.IDs) {
			return a, fmt.Errorf("without offsets the ids are %v, and the error is %w", bare.IDs, err)
		}
		a.Encodings = []encoding{flatten(e)}
	}
	if len(a.Encodings) > 0 {
		q.IDs = a.Encodings[0].IDs
	}
	a.Text, err = tok.Decode(q.IDs, q.SkipSpecial)
	if err != nil {
		return a, err
	}
	if pieces := stream(tok, q.IDs, q.SkipSpecial); strings.Join(pieces, "") != a.Text {
		return a, fmt.Errorf("decoding id by id gives %q", pieces)
	}
	return a, nil
}

func stream(tok *tokenizer.Tokenizer, ids []int32, skipSpecial bool) (pieces []string) {
	d := tok.NewDecoder(skipSpecial)
	keep := func(piece string, err error) {
		pieces = append(pieces, piece)
		if err != nil {
			pieces = append(pieces, err.Error())
		}
	}
	for _, id := range ids {
		keep(d.Next(id))
	}
	keep(d.End())
	return pieces
}

func plain(texts []string) (queries []query) {
	for i, text := range texts {
		queries = append(queries, query{Texts: []string{text}, SkipSpecial: i%2 == 0})
	}
	return queries
}

// randomQueries mixes texts, pairs, truncation and the decoding of ids that no text would give.
func randomQueries(random *rand.Rand, count, vocabulary int) (queries []query) {
	for range count * *scale {
		q := query{Texts: []string{randomText(random)}, SkipSpecial: random.IntN(2) == 0}
		q.NoSpecialTokens = random.IntN(8) == 0
		q.SplitSpecialTokens = random.IntN(8) == 0
		if random.IntN(4) == 0 {
			q.Texts = append(q.Texts, randomText(random))
			q.Cut = tokenizer.Cut(random.IntN(3))
		}
		if random.IntN(4) == 0 {
			q.MaxLength = 6 + random.IntN(20)
			q.KeepEnd = random.IntN(4) == 0
		}
		if random.IntN(8) == 0 {
			q.IDs = []int32{}
			for range random.IntN(12) {
				q.IDs = append(q.IDs, random.Int32N([]int32{4, 300, int32(vocabulary + 10)}[random.IntN(3)]))
			}
		}
		queries = append(queries, q)
	}
	return queries
}
