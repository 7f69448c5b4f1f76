package v2codec

import (
	"bytes"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
	"github.com/tutti-gateway/tutti/kserve"
)

// A scanner reads JSON as Triton writes it, which libraries refuse: with bare NaN and Infinity, and with strings that
// are not UTF-8. Its first error sticks, and makes every later read return nothing.
type scanner struct {
	text  []byte
	at    int
	depth int
	err   error
}

// newScanner returns a scanner for a whole body, which may come from a file that an editor began with a byte-order mark.
func newScanner(text []byte) *scanner {
	s := &scanner{text: textfile.TrimBOM(text)}
	if bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")) {
		s.fail(invalidf("the JSON is in UTF-16: send it as UTF-8"))
	}
	return s
}

// fail keeps the first error that is not nil, and skips the rest of the text.
func (s *scanner) fail(err error) {
	if s.err == nil && err != nil {
		s.err = err
		s.at = len(s.text)
	}
}

func (s *scanner) expected(what string) {
	if s.err == nil {
		s.fail(invalidf("expected %s at byte %d of the JSON", what, s.at))
	}
}

// peek returns the first byte of the next token, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c > ' ' || !isSpace(c) { // the first test is the quick one
			return c
		}
	}
	return 0
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// accept reads c if that comes next, and reports whether it did.
func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// end checks that nothing is left, and returns the scanner's error.
func (s *scanner) end() error {
	s.peek()
	if s.at < len(s.text) {
		s.expected("the end")
	}
	return s.err
}

// null reads a null if that comes next, and reports whether it did.
func (s *scanner) null() bool {
	if s.peek() != 'n' || !bytes.HasPrefix(s.text[s.at:], []byte("null")) {
		return false
	}
	s.at += len("null")
	return true
}

// sequence reads items between two brackets, with commas between them.
func (s *scanner) sequence(opener, closer byte, item func()) {
	if !s.accept(opener) {
		s.expected(string(opener))
		return
	}
	s.depth++
	if s.depth > maxDepth {
		s.fail(invalidf("the JSON nests deeper than the limit of %d", maxDepth))
	}
	for first := true; s.err == nil && !s.accept(closer); first = false {
		if first || s.accept(',') {
			item()
		} else {
			s.expected(", or " + string(closer))
		}
	}
	s.depth--
}

// list calls item to read each item.
func (s *scanner) list(item func()) { s.sequence('[', ']', item) }

// object calls member to read each value that is not null.
func (s *scanner) object(member func(key []byte)) {
	s.sequence('{', '}', func() {
		key := s.unquoted()
		if !s.accept(':') {
			s.expected(":")
		}
		if s.err == nil && !s.null() {
			member(key)
		}
	})
}

// fields reads an object, and calls member for the given keys, each of which may come once. It skips other keys.
func (s *scanner) fields(keys []string, member func(key string)) {
	var seen uint // a bit for each of keys
	s.object(func(key []byte) {
		for i, known := range keys {
			if string(key) != known {
				continue
			}
			if seen&(1<<i) != 0 {
				s.fail(invalidf("the key %q comes twice in one object", known))
			}
			seen |= 1 << i
			member(known)
			return
		}
		s.skip()
	})
}

// skip reads past any value, and returns how many items it has once its lists are flattened.
func (s *scanner) skip() (leaves int) {
	switch s.peek() {
	case '[':
		s.list(func() { leaves += s.skip() })
		return leaves
	case '{':
		s.object(func([]byte) { s.skip() })
	case '"':
		s.quoted()
	default:
		s.word()
	}
	return 1
}

// quoted returns the next string with its quotes.
func (s *scanner) quoted() (literal []byte, escaped bool) {
	if s.peek() == '"' {
		for i := s.at + 1; i < len(s.text) && s.text[i] >= ' '; i++ {
			switch s.text[i] {
			case '\\':
				escaped = true
				i++
			case '"':
				literal = s.text[s.at : i+1]
				s.at = i + 1
				return literal, escaped
			}
		}
	}
	s.expected("a string, closed and with its control characters escaped,")
	return []byte(`""`), false
}

// unquoted returns the bytes of the next string, which are those of the text unless it has escapes.
func (s *scanner) unquoted() []byte {
	start := s.at
	literal, escaped := s.quoted()
	if !escaped {
		return literal[1 : len(literal)-1]
	}
	text, err := jsontext.AppendUnquote(make([]byte, 0, len(literal)), literal)
	if err != nil {
		s.at = start
		s.expected("a string of valid escapes and UTF-8")
	}
	return text
}

// string returns a copy of the next string, which must be text.
func (s *scanner) string() string {
	text := s.unquoted()
	if !utf8.Valid(text) {
		s.expected("valid UTF-8 in the string that ends")
	}
	return string(text)
}

// word returns the next number or bare word.
func (s *scanner) word() string {
	s.peek()
	rest := s.text[s.at:]
	n := numberLength(rest)
	if n == 0 {
		for _, word := range [...]string{"true", "false", "null", "NaN", "-NaN", "Infinity", "-Infinity", "Inf", "-Inf"} {
			if len(rest) >= len(word) && string(rest[:len(word)]) == word {
				n = len(word)
				break
			}
		}
	}
	if n == 0 {
		s.expected("a value")
		return ""
	}
	s.at += n
	return unsafeString(rest[:n])
}

// numberLength returns the length of the JSON number that text starts with, or 0.
func numberLength(text []byte) int {
	i := 0
	take := func(a, b byte) bool {
		if i < len(text) && (text[i] == a || text[i] == b) {
			i++
			return true
		}
		return false
	}
	digits := func() bool {
		start := i
		for i < len(text) && text[i]-'0' < 10 {
			i++
		}
		return i > start
	}
	take('-', '-')
	if !take('0', '0') && !digits() {
		return 0
	}
	if take('.', '.') && !digits() {
		return 0
	}
	if take('e', 'E') {
		take('+', '-')
		if !digits() {
			return 0
		}
	}
	return i
}

// scalar reads the value of a parameter.
func (s *scanner) scalar(key string) any {
	next := s.peek()
	if next == '"' {
		return s.string()
	}
	if next != '[' && next != '{' {
		if value, ok := parseScalar(s.word()); ok {
			return value
		}
	}
	s.fail(invalidf("parameter %.80q must be a bool, a string or a number in the range of FP64", key))
	return false
}

// parseScalar returns a bare word as the first of bool, int64, uint64 and float64 that holds it.
func parseScalar(word string) (value any, ok bool) {
	if word == "true" || word == "false" {
		return word == "true", true
	}
	if n, err := strconv.ParseInt(word, 10, 64); err == nil {
		return n, true
	}
	if n, err := strconv.ParseUint(word, 10, 64); err == nil {
		return n, true
	}
	return parseFloat(word, 64)
}

// parameters reads an object of parameters. A key may come twice, as it does in the responses of Triton's ensembles.
func (s *scanner) parameters() (p kserve.Parameters) {
	s.object(func(key []byte) {
		if !utf8.Valid(key) {
			s.expected("valid UTF-8 in the key that ends")
		}
		s.fail(putParameter(&p, string(key), s.scalar(unsafeString(key))))
	})
	return p
}
