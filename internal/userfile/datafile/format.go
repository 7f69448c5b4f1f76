package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"net/mail"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gabriel-vasile/mimetype"

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// ErrNotUTF8 is the error for text in another encoding.
var ErrNotUTF8 = errors.New("this is not UTF-8 text: save the file with the encoding UTF-8")

// ReadText returns the whole of a text file, with LF for line ends. It refuses a file of another format or encoding.
func ReadText(path string, limit int64) ([]byte, error) {
	text, err := textfile.Read(path, limit)
	if err != nil {
		return nil, err
	}
	if err := CheckFormat(text); err != nil {
		return nil, err
	}
	if !utf8.Valid(text) {
		return nil, ErrNotUTF8
	}
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return nil, fmt.Errorf("line %d has a NUL character, so %w", 1+bytes.Count(text[:at], []byte("\n")), ErrNotUTF8)
	}
	return text, nil
}

// CheckFormat refuses a file that is not text, given its start, and names its format.
func CheckFormat(start []byte) error {
	format := mimetype.Detect(start)
	switch {
	case format.Is("application/pdf") || format.Is("text/rtf"): // both may be all ASCII
	case readable(start): // a text may begin like a binary format, as "BMW" does like a bitmap
		return nil
	case format.Parent() == nil:
		return errors.New("this is a binary file, such as a model, and not UTF-8 text: give a file of text, CSV or JSON in the encoding UTF-8")
	case isText(format):
		return nil
	}
	return fmt.Errorf("this is a %s file (%s), and not text: unpack it, or export it as text, CSV or JSON", format.Extension(), format)
}

// readable reports whether the whole lines of start are UTF-8, and the first has none of the bytes that binary formats begin with.
func readable(start []byte) bool {
	if end := bytes.LastIndexByte(start, '\n'); end >= 0 {
		start = start[:end]
	}
	first, _, _ := bytes.Cut(bytes.TrimLeft(start, "\n"), []byte("\n"))
	return utf8.Valid(start) && !slices.ContainsFunc(first, func(c byte) bool { return c < '\t' })
}

func isText(format *mimetype.MIME) bool {
	return format != nil && (format.Is("text/plain") || isText(format.Parent()))
}

// IsMail reports whether a file starts with the header of an e-mail, and not just with a line such as "Received: the wrong item".
func IsMail(start []byte) bool {
	header := mailHeader(start)
	return header.Get("MIME-Version") != "" || strings.HasPrefix(header.Get("Message-ID"), "<") || relay.MatchString(header.Get("Received"))
}

// relay is the note that a mail server adds to a header.
var relay = regexp.MustCompile(`^(from|by) \S+[.:]\S`)

// CheckMail refuses an e-mail whose words cannot be read without decoding it.
func CheckMail(text []byte) error {
	if !startsWithField(text) || !bytes.Contains(text, []byte("ontent-")) { // spares ordinary texts the parser, whichever case the C has
		return nil
	}
	header := mailHeader(text)
	if !slices.ContainsFunc([]string{"MIME-Version", "From", "To", "Subject"}, func(name string) bool { return header.Get(name) != "" }) {
		return nil // HTTP has such a header too
	}
	switch encoding := strings.ToLower(header.Get("Content-Transfer-Encoding")); {
	case strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "multipart/"):
		return errors.New("this is a MIME mail in several parts, and MIME is not decoded: give the text of its body")
	case encoding == "base64" || encoding == "quoted-printable":
		return fmt.Errorf("this is a MIME mail in %s, and MIME is not decoded: give the text of its body", encoding)
	}
	return nil
}

// startsWithField is true for a first line such as "Subject: Help", and for the one that a mailbox puts before that.
func startsWithField(text []byte) bool {
	const longestName = 80
	name, _, isField := bytes.Cut(text[:min(len(text), longestName)], []byte(":"))
	return isField && !bytes.ContainsAny(name, " \n") || bytes.HasPrefix(text, []byte("From "))
}

func mailHeader(text []byte) mail.Header {
	text = text[:min(len(text), startBytes)]
	message, err := mail.ReadMessage(bytes.NewReader(text[:bytes.LastIndexByte(text, '\n')+1]))
	if err != nil {
		return nil
	}
	return message.Header
}
