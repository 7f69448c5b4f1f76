package model

import (
	"bytes"
	"errors"
	"fmt"
	"math"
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
	exact  []float64 // the same scores, correctly rounded: see parseScore
}

// Add appends a token with the next id.
func (e *Entries) Add(token []byte) {
	e.tokens.text = append(e.tokens.text, token...)
	e.tokens.ends = append(e.tokens.ends, int32(len(e.tokens.text)))
	e.ids = append(e.ids, int32(len(e.ids)))
}

// AddScored appends a token of a Unigram model, and returns its id.
func (e *Entries) AddScored(token []byte, score float64) int32 {
	e.Add(token)
	e.scores = append(e.scores, score)
	e.exact = append(e.exact, score)
	return int32(len(e.ids) - 1)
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
	exact, _ := strconv.ParseFloat(string(number), 64) // checked above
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
	full := false // digits has no room for more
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
