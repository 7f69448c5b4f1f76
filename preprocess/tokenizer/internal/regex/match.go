package regex

import (
	"bytes"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/aligned"
	"github.com/tutti-gateway/tutti/preprocess/tokenizer/internal/ucd"
)

// choice is a place to resume at after a failure. A choice of opChars gives back one character at a time, down to floor.
type choice struct{ pc, at, floor int32 }

// Matcher holds the memory of searches. It serves one goroutine at a time.
type Matcher struct {
	code    []inst
	text    []byte
	choices []choice
	steps   int
	found   []aligned.Span
}

// Allow sets the budget that the coming searches share, for n bytes of text in all.
func (m *Matcher) Allow(n int) { m.steps = spareSteps + stepsPerByte*n }

// FindAll returns the matches in text, which must be valid UTF-8. They last until the next call.
func (m *Matcher) FindAll(re *Regex, text []byte) ([]aligned.Span, error) {
	m.code = re.code
	m.text = text
	m.found = m.found[:0]
	for at := 0; re.literal != nil; {
		i := bytes.Index(text[at:], re.literal)
		if i < 0 {
			return m.found, nil
		}
		start := at + i
		at = start + len(re.literal)
		m.found = append(m.found, aligned.Span{Start: int32(start), End: int32(at)})
	}
	for at, last := 0, -1; at <= len(text) && len(text) > 0; {
		if at < len(text) && !re.first[text[at]] {
			at++
			continue
		}
		end := m.run(0, at)
		if m.steps < 0 {
			return nil, ErrBudget
		}
		// An empty match does not count where the one before ended.
		isEmptyMatch := end == at && at != last
		if end > at || isEmptyMatch {
			m.found = append(m.found, aligned.Span{Start: int32(at), End: int32(end)})
			last = end
		}
		at = max(end, at+1)
	}
	return m.found, nil
}

// run returns the end of the match of the program at pc that starts at a byte, or -1.
func (m *Matcher) run(pc, at int) int {
	base := len(m.choices)
	for m.steps--; m.steps >= 0; m.steps-- {
		in := &m.code[pc]
		ok := true
		switch in.op {
		case opMatch:
			m.choices = m.choices[:base]
			return at
		case opChars:
			pc++
			at, ok = m.matchChars(in, pc, at)
		case opFork:
			m.pushChoice(pc+in.to, at, at)
			pc++
		case opLazyFork:
			m.pushChoice(pc+1, at, at)
			pc += in.to
		case opJump:
			pc += in.to
		case opAtomic:
			at = m.run(pc+1, at)
			pc += in.to
			ok = at >= 0
		case opAhead, opNotAhead:
			matched := m.run(pc+1, at) >= 0
			ok = matched == (in.op == opAhead)
			pc += in.to
		case opBehind, opNotBehind:
			from := m.back(at, in.min)
			matched := from >= 0 && m.run(pc+1, from) >= 0
			ok = matched == (in.op == opBehind)
			pc += in.to
		default:
			pc++
			ok = m.assertionHolds(in, at)
		}
		if ok {
			continue
		}
		if len(m.choices) == base {
			break
		}
		top := &m.choices[len(m.choices)-1]
		pc = int(top.pc)
		at = int(top.at)
		if top.at > top.floor {
			top.at = int32(m.back(at, 1))
		} else {
			m.choices = m.choices[:len(m.choices)-1]
		}
	}
	m.choices = m.choices[:base]
	return -1
}

// pushChoice records a place to backtrack to. Too many of them exhaust the budget, which bounds their memory.
func (m *Matcher) pushChoice(pc, at, floor int) {
	if len(m.choices) > 4*len(m.text)+maxProgram {
		m.steps = -1
	}
	m.choices = append(m.choices, choice{int32(pc), int32(at), int32(floor)})
}

// matchChars takes as many characters as in allows, and records that the instruction at next may resume after fewer.
func (m *Matcher) matchChars(in *inst, next, at int) (int, bool) {
	count := 0
	floor := at
	before := at
	for at < len(m.text) && count != in.max {
		r, n := ucd.Decode(m.text, at)
		if !in.class.has(r) {
			break
		}
		before = at
		at += n
		count++
		if count == in.min {
			floor = at
		}
	}
	m.steps -= count
	if count > in.min {
		m.pushChoice(next, before, floor)
	}
	return at, count >= in.min
}

// back returns the place some characters before at, or -1.
func (m *Matcher) back(at, chars int) int {
	for ; chars > 0 && at >= 0; chars-- {
		m.steps--
		for at--; at > 0 && !utf8.RuneStart(m.text[at]); {
			at--
		}
	}
	return at
}

// assertionHolds reports whether an anchor or a word boundary matches at a byte.
func (m *Matcher) assertionHolds(in *inst, at int) bool {
	start := at == 0
	end := at == len(m.text)
	switch in.op {
	case opLineStart:
		if start {
			return true
		}
		return m.text[at-1] == '\n' && !end
	case opLineEnd:
		return end || m.text[at] == '\n'
	case opStart:
		return start
	case opEnd:
		return end
	}
	before, _ := utf8.DecodeLastRune(m.text[:at])
	after, _ := utf8.DecodeRune(m.text[at:])
	wordBefore := !start && in.class.has(before)
	wordAfter := !end && in.class.has(after)
	isBoundary := wordBefore != wordAfter
	return isBoundary == (in.op == opBoundary)
}

// Replace appends src to dst with content for every match, with the origin of the match's last character.
// Replace fails if dst would grow past limit.
func (m *Matcher) Replace(dst, src *aligned.Text, re *Regex, content string, limit int) error {
	matches, err := m.FindAll(re, src.Bytes)
	done := 0
	for _, match := range matches {
		if len(dst.Bytes)+len(content) > limit {
			return aligned.ErrGrowth
		}
		dst.Copy(src, done, int(match.Start))
		done = int(match.End)
		dst.Put(content, src, done-1)
	}
	dst.Copy(src, done, len(src.Bytes))
	return err
}
