package text

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// blocks are the elements whose edges part words.
var blocks = []atom.Atom{
	atom.Address, atom.Article, atom.Aside, atom.Blockquote, atom.Body, atom.Br, atom.Caption, atom.Dd, atom.Details,
	atom.Div, atom.Dl, atom.Dt, atom.Fieldset, atom.Figcaption, atom.Figure, atom.Footer, atom.Form,
	atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6, atom.Header, atom.Hr, atom.Legend, atom.Li, atom.Main,
	atom.Nav, atom.Ol, atom.Option, atom.P, atom.Pre, atom.Section, atom.Summary, atom.Table, atom.Td, atom.Th,
	atom.Title, atom.Tr, atom.Ul,
}

// unseen are the elements whose content a browser does not show. The tokenizer gives it as one text.
var unseen = []atom.Atom{atom.Script, atom.Style, atom.Noscript, atom.Iframe, atom.Noembed, atom.Noframes}

func stripHTML(source string) string {
	var (
		out            strings.Builder
		hidden, parted bool
	)
	for tokens := html.NewTokenizer(strings.NewReader(source)); ; {
		switch kind := tokens.Next(); kind {
		case html.ErrorToken: // the end, since a string cannot fail to be read
			return out.String()
		case html.TextToken:
			if hidden {
				continue
			}
			text := tokens.Text()
			if parted && out.Len() > 0 && !strings.HasSuffix(out.String(), "\n") && (len(text) == 0 || text[0] != '\n') {
				out.WriteByte('\n')
			}
			out.Write(text)
			parted = false
		case html.StartTagToken, html.EndTagToken, html.SelfClosingTagToken:
			name, _ := tokens.TagName()
			tag := atom.Lookup(name)
			if kind == html.SelfClosingTagToken {
				tokens.NextIsNotRawText()
			}
			hidden = kind == html.StartTagToken && slices.Contains(unseen, tag)
			parted = parted || slices.Contains(blocks, tag)
		}
	}
}
