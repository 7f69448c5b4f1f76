package chattemplate

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

const literalPattern = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`

var (
	literal = regexp.MustCompile(`(?s)` + literalPattern)
	tag     = regexp.MustCompile(`(?s)\{#.*?#\}|\{\{(?:` + literalPattern + `|[^'"])*?\}\}|\{%(?:` + literalPattern + `|[^'"])*?%\}`)
	opening = regexp.MustCompile(`\{[{%#]`)
	escape  = regexp.MustCompile(`(?s)\\.`)
	keyword = regexp.MustCompile(`^\s*(\w*)`)

	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	unescaper = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\\`, `\`, `\'`, `'`, `\"`, `"`)
)

// lexed is a template as the library gets it. Where two tags touch, the library trims other white space than Jinja does.
// So the source has only tags, and the text between them is already trimmed, and is read from a list.
type lexed struct {
	source *strings.Builder
	texts  []any
	// literals are the strings in the tags.
	literals []string
	// variables are the names that the template sets, and namespaces are those of them that hold one.
	variables, namespaces []string
}

// lex trims a template's white space as Jinja does with trim_blocks and lstrip_blocks, which transformers sets.
func lex(source string) (lexed, error) {
	l := lexed{source: new(strings.Builder)}
	if err := l.findVariables(source); err != nil {
		return l, err
	}
	rest := strings.TrimSuffix(lineEnds.Replace(source), "\n")
	startsLine := true
	for at := tag.FindStringIndex(rest); at != nil; at = tag.FindStringIndex(rest) {
		t := splitTag(rest[at[0]:at[1]])
		if err := errors.Join(l.addText(t.trimBefore(rest[:at[0]], startsLine)), l.addTag(t)); err != nil {
			return l, err
		}
		after := rest[at[1]:]
		rest = t.trimAfter(after)
		startsLine = strings.HasSuffix(after[:len(after)-len(rest)], "\n")
	}
	return l, l.addText(rest)
}

// A parsedTag is an expression, a statement or a comment.
type parsedTag struct {
	// kind is the second character of the tag: {, % or #.
	kind byte
	body string
	// left and right are the marks - and + at the body's ends, or 0.
	left, right byte
}

func splitTag(text string) parsedTag {
	t := parsedTag{kind: text[1], body: text[2 : len(text)-2]}
	if strings.HasPrefix(t.body, "-") || strings.HasPrefix(t.body, "+") {
		t.left = t.body[0]
		t.body = t.body[1:]
	}
	if strings.HasSuffix(t.body, "-") || strings.HasSuffix(t.body, "+") {
		t.right = t.body[len(t.body)-1]
		t.body = t.body[:len(t.body)-1]
	}
	return t
}

func (t parsedTag) trimBefore(text string, startsLine bool) string {
	if t.left == '-' {
		return strings.TrimRightFunc(text, unicode.IsSpace)
	}
	line := strings.LastIndexByte(text, '\n') + 1
	isIndent := (line > 0 || startsLine) && strings.TrimSpace(text[line:]) == ""
	if t.kind != '{' && t.left != '+' && isIndent {
		return text[:line]
	}
	return text
}

func (t parsedTag) trimAfter(text string) string {
	switch {
	case t.right == '-':
		return strings.TrimLeftFunc(text, unicode.IsSpace)
	case t.kind != '{' && t.right != '+':
		return strings.TrimPrefix(text, "\n")
	}
	return text
}

func (l *lexed) addText(text string) error {
	if at := opening.FindStringIndex(text); at != nil {
		return fmt.Errorf("its tag %.40q is never closed", text[at[0]:])
	}
	if text != "" {
		l.write("{{ %s }}", l.quote(text))
	}
	return nil
}

func (l *lexed) addTag(t parsedTag) error {
	if t.kind == '#' {
		return nil
	}
	for _, quoted := range literal.FindAllString(t.body, -1) {
		for _, sequence := range escape.FindAllString(quoted, -1) {
			if unescaper.Replace(sequence) == sequence {
				return fmt.Errorf("its escape sequence %q is not implemented", sequence)
			}
		}
		l.literals = append(l.literals, unescaper.Replace(quoted[1:len(quoted)-1]))
	}
	return l.rewrite(t)
}
