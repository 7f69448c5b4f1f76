package model

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"math/bits"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// list is a list of strings in one block of memory.
type list struct {
	text []byte
	ends []int32
}

func (l *list) at(i int) []byte {
	if i == 0 {
		return l.text[:l.ends[0]]
	}
	return l.text[l.ends[i-1]:l.ends[i]]
}

// read appends the next value, which must be a string.
func (l *list) read(d *jsontext.Decoder) error {
	quoted, err := d.ReadValue()
	switch {
	case err != nil:
		return err
	case quoted.Kind() != '"':
		return errors.New("expected a token")
	case bytes.IndexByte(quoted, '\\') < 0:
		l.text = append(l.text, quoted[1:len(quoted)-1]...)
	default:
		l.text, err = jsontext.AppendUnquote(l.text, quoted)
	}
	l.ends = append(l.ends, int32(len(l.text)))
	return err
}

func expect(d *jsontext.Decoder, kind jsontext.Kind) error {
	token, err := d.ReadToken()
	if err == nil && token.Kind() != kind {
		return fmt.Errorf("expected %v", kind)
	}
	return err
}

// Entries is a vocabulary as a file lists it.
type Entries struct {
	tokens list
	ids    []int32
	scores []float64 // of a Unigram model
	exact  []float64 // the same, rounded once
}

// Add appends a token with the next id.
func (e *Entries) Add(token []byte) {
	e.tokens.text = append(e.tokens.text, token...)
	e.tokens.ends = append(e.tokens.ends, int32(len(e.tokens.text)))
	e.ids = append(e.ids, int32(len(e.ids)))
}

// WithExactScores returns the entries with their scores as Python reads them, which the classes of transformers use.
func (e *Entries) WithExactScores() Entries {
	exact := *e
	exact.scores = e.exact
	return exact
}

// Index returns the place of a token in the list, or -1.
func (e *Entries) Index(token string) int32 {
	for i := range e.ids {
		if string(e.tokens.at(i)) == token {
			return int32(i)
		}
	}
	return -1
}

// UnmarshalJSONFrom reads {token: id} or [[token, score]].
func (e *Entries) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	*e = Entries{}
	open := jsontext.Kind('{')
	read := e.readID
	closer := jsontext.Kind('}')
	if d.PeekKind() == '[' {
		open = '['
		read = e.readScore
		closer = ']'
	}
	err := expect(d, open)
	for err == nil && d.PeekKind() != closer {
		err = read(d)
	}
	if err != nil {
		return err
	}
	return expect(d, closer)
}

func (e *Entries) readID(d *jsontext.Decoder) error {
	if err := e.tokens.read(d); err != nil {
		return err
	}
	number, err := d.ReadValue()
	if err != nil {
		return err
	}
	id, err := strconv.ParseUint(string(number), 10, 31)
	if err != nil {
		return fmt.Errorf("%.20s is not a token id", number)
	}
	e.ids = append(e.ids, int32(id))
	return nil
}

func (e *Entries) readScore(d *jsontext.Decoder) error {
	if err := expect(d, '['); err != nil {
		return err
	}
	if err := e.tokens.read(d); err != nil {
		return err
	}
	number, err := d.ReadValue()
	if err != nil {
		return err
	}
	score := parseScore(number)
	if number.Kind() != '0' || math.IsInf(score, 0) || math.IsNaN(score) {
		return fmt.Errorf("%.20s is not a score", number)
	}
	e.ids = append(e.ids, int32(len(e.ids)))
	e.scores = append(e.scores, score)
	exact, _ := strconv.ParseFloat(string(number), 64) // it has just been read as a finite number
	e.exact = append(e.exact, exact)
	return expect(d, ']')
}

// parseScore rounds twice, as the reference does: the digits to a float, and then the scaling by a power of ten.
// The last bit of a score decides between splits that would otherwise tie, as in a row of dashes.
func parseScore(number []byte) float64 {
	digits := uint64(0)
	power := 0
	sign := 1.0
	fraction := false
	full := false
	for i, c := range number {
		if c|0x20 == 'e' {
			exponent, _ := strconv.ParseInt(string(number[i+1:]), 10, 16) // saturates, which is right
			power += int(exponent)
			break
		}
		switch digit := uint64(c - '0'); {
		case c == '-':
			sign = -1
		case c == '.':
			fraction = true
		case full || digits > (math.MaxUint64-digit)/10:
			full = true
			if !fraction {
				power++
			}
		default:
			digits = digits*10 + digit
			if fraction {
				power--
			}
		}
	}
	if power < 0 {
		return sign * float64(digits) / math.Pow10(-power)
	}
	return sign * float64(digits) * math.Pow10(power)
}

// Merges is the list of a BPE model's merges: the left token, then the right one.
type Merges struct{ list }

// UnmarshalJSONFrom reads ["left right"] or [["left", "right"]].
func (m *Merges) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	*m = Merges{}
	err := expect(d, '[')
	for err == nil && d.PeekKind() != ']' {
		if d.PeekKind() == '[' {
			err = m.readPair(d)
		} else {
			err = m.readLine(d)
		}
	}
	if err != nil {
		return err
	}
	return expect(d, ']')
}

func (m *Merges) readPair(d *jsontext.Decoder) error {
	err := expect(d, '[')
	for i := 0; i < 2 && err == nil; i++ {
		err = m.read(d)
	}
	if err != nil {
		return err
	}
	return expect(d, ']')
}

func (m *Merges) readLine(d *jsontext.Decoder) error {
	start := len(m.text)
	if err := m.read(d); err != nil {
		return err
	}
	line := m.text[start:]
	m.text = m.text[:start]
	m.ends = m.ends[:len(m.ends)-1]
	if bytes.HasPrefix(line, []byte("#version")) {
		return nil
	}
	left, right, found := bytes.Cut(line, []byte(" "))
	if !found || bytes.IndexByte(right, ' ') >= 0 {
		return fmt.Errorf("the merge %.60q is not two tokens with a space between", line)
	}
	m.text = append(m.text[:start+len(left)], right...)
	m.ends = append(m.ends, int32(start+len(left)), int32(len(m.text)))
	return nil
}

// Vocab maps tokens to ids and back. Like pairs, it holds no pointers.
type Vocab struct {
	text    string
	ends    []int32
	ids     []int32 // by entry
	byID    []int32 // entries, plus one
	byToken []int32 // a hash table of entries, plus one
	seed    maphash.Seed
	size    int
}

// newVocab indexes entries. A token that is listed twice has its last id.
func newVocab(e *Entries) (*Vocab, error) {
	n := len(e.ids)
	if n == 0 {
		return nil, errors.New("the vocabulary is empty")
	}
	v := &Vocab{
		text: string(e.tokens.text), ends: e.tokens.ends, ids: e.ids,
		byID: make([]int32, n), byToken: make([]int32, 2<<bits.Len(uint(n))), seed: maphash.MakeSeed(),
	}
	for i, id := range e.ids {
		if int(id) > 2*n+1<<16 {
			return nil, fmt.Errorf("the id %d is far beyond a vocabulary of %d tokens", id, n)
		}
		if int(id) >= len(v.byID) {
			v.byID = append(v.byID, make([]int32, int(id)+1-len(v.byID))...)
		}
		slot := v.slot(e.tokens.at(i))
		if *slot == 0 || e.scores != nil {
			v.size++
		}
		*slot = int32(i + 1)
		v.byID[id] = int32(i + 1)
	}
	return v, nil
}

func (v *Vocab) entry(i int32) string {
	if i == 0 {
		return v.text[:v.ends[0]]
	}
	return v.text[v.ends[i-1]:v.ends[i]]
}

func (v *Vocab) slot(token []byte) *int32 {
	for i := maphash.Bytes(v.seed, token); ; i++ {
		if s := &v.byToken[i&uint64(len(v.byToken)-1)]; *s == 0 || v.entry(*s-1) == string(token) {
			return s
		}
	}
}

// ID returns the id of a token, or -1.
func (v *Vocab) ID(token []byte) int32 {
	if entry := *v.slot(token); entry != 0 {
		return v.ids[entry-1]
	}
	return -1
}

// Token returns the token of an id, if there is one.
func (v *Vocab) Token(id int32) (string, bool) {
	if id < 0 || int(id) >= len(v.byID) || v.byID[id] == 0 {
		return "", false
	}
	return v.entry(v.byID[id] - 1), true
}

// Size returns the number of tokens.
func (v *Vocab) Size() int { return v.size }

// Bound returns one more than the highest id.
func (v *Vocab) Bound() int { return len(v.byID) }

// required returns the id of the unknown token.
func (v *Vocab) required(unknown string) (int32, error) {
	id := v.ID([]byte(unknown))
	if id < 0 {
		return id, fmt.Errorf("the unknown token %.40q is not in the vocabulary", unknown)
	}
	return id, nil
}

// trie returns a trie of all tokens.
func (v *Vocab) trie() (*Trie, error) {
	t := NewTrie(2 * len(v.ids))
	for i, id := range v.ids {
		token := v.entry(int32(i))
		if len(token) > MaxTokenBytes {
			return nil, fmt.Errorf("the token with id %d is longer than the limit of %d bytes", id, MaxTokenBytes)
		}
		t.Add(token, id)
	}
	return t, nil
}

// fallback holds the ids of the tokens <0x00> to <0xFF>, or -1.
type fallback [256]int32

func (v *Vocab) fallback() *fallback {
	var f fallback
	for b := range f {
		f[b] = v.ID(fmt.Appendf(nil, "<0x%02X>", b))
	}
	return &f
}

// covers reports whether there are tokens for all the bytes of text. A nil fallback covers nothing.
func (f *fallback) covers(text []byte) bool {
	if f == nil {
		return false
	}
	for _, b := range text {
		if f[b] < 0 {
			return false
		}
	}
	return true
}
