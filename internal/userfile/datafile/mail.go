package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"net/mail"
	"regexp"
	"slices"
	"strings"
)

// IsMail reports whether a file starts with the header of an e-mail, and not just with a line such as "Received: the wrong item".
func IsMail(start []byte) bool {
	header := mailHeader(start)
	return header.Get("MIME-Version") != "" ||
		strings.HasPrefix(header.Get("Message-ID"), "<") ||
		relayNote.MatchString(header.Get("Received"))
}

// relayNote is the note that a mail server adds to a header.
var relayNote = regexp.MustCompile(`^(from|by) \S+[.:]\S`)

// CheckMail refuses an e-mail whose words cannot be read without decoding it.
func CheckMail(text []byte) error {
	// Ordinary texts skip the parser. The search is for "Content-", with a C in either case.
	if !startsWithField(text) || !bytes.Contains(text, []byte("ontent-")) {
		return nil
	}
	header := mailHeader(text)
	hasField := func(name string) bool { return header.Get(name) != "" }
	if !slices.ContainsFunc([]string{"MIME-Version", "From", "To", "Subject"}, hasField) {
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

// startsWithField reports whether text starts with a line such as "Subject: Help", or with the "From " line that a
// mailbox puts before a mail.
func startsWithField(text []byte) bool {
	const longestName = 80
	if bytes.HasPrefix(text, []byte("From ")) {
		return true
	}
	name, _, isField := bytes.Cut(text[:min(len(text), longestName)], []byte(":"))
	return isField && !bytes.ContainsAny(name, " \n")
}

// mailHeader parses the header at the start of text, or returns nil.
func mailHeader(text []byte) mail.Header {
	text = text[:min(len(text), startBytes)]
	message, err := mail.ReadMessage(bytes.NewReader(text[:bytes.LastIndexByte(text, '\n')+1]))
	if err != nil {
		return nil
	}
	return message.Header
}
