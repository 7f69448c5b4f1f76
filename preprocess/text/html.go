package text

import (
	"bytes"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// blockElements are the elements whose edges separate words.
var blockElements = []atom.Atom{
	atom.Address, atom.Article, atom.Aside, atom.Blockquote, atom.Body, atom.Br, atom.Caption, atom.Dd, atom.Details,
	atom.Div, atom.Dl, atom.Dt, atom.Fieldset, atom.Figcaption, atom.Figure, atom.Footer, atom.Form,
	atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6, atom.Header, atom.Hr, atom.Legend, atom.Li, atom.Main,
	atom.Nav, atom.Ol, atom.Option, atom.P, atom.Pre, atom.Section, atom.Summary, atom.Table, atom.Td, atom.Th,
	atom.Title, atom.Tr, atom.Ul,
}

// hiddenElements are those whose content a browser does not show. The HTML tokenizer gives that content as one text.
var hiddenElements = []atom.Atom{atom.Script, atom.Style, atom.Noscript, atom.Iframe, atom.Noembed, atom.Noframes}

// stripHTML returns the text that a browser would show, with a line end between blocks.
func stripHTML(source string) string {
	var (
		out        strings.Builder
		hidden     bool // the last tag opened one of hiddenElements
		needsBreak bool // a block has begun or ended since the last text
	)
	tokens := html.NewTokenizer(strings.NewReader(source))
	for {
		switch kind := tokens.Next(); kind {
		case html.ErrorToken: // the end, since a string cannot fail to be read
			return out.String()
		case html.TextToken:
			if hidden {
				continue
			}
			text := tokens.Text()
			if needsBreak && !hasBreakBetween(out.String(), text) {
				out.WriteByte('\n')
			}
			out.Write(text)
			needsBreak = false
		case html.StartTagToken, html.EndTagToken, html.SelfClosingTagToken:
			name, _ := tokens.TagName()
			tag := atom.Lookup(name)
			if kind == html.SelfClosingTagToken {
				tokens.NextIsNotRawText()
			}
			hidden = kind == html.StartTagToken && slices.Contains(hiddenElements, tag)
			needsBreak = needsBreak || slices.Contains(blockElements, tag)
		}
	}
}

// hasBreakBetween reports whether the next text would start on a new line anyway.
func hasBreakBetween(written string, next []byte) bool {
	return written == "" || strings.HasSuffix(written, "\n") || bytes.HasPrefix(next, []byte("\n"))
}
