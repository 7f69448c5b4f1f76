package web

import "strings"

// maxWordsBytes keeps an error, once escaped, within the 8 KiB of trailers that gRPC clients accept.
const maxWordsBytes = 2000

// Words returns an error's text as it goes in a gRPC status or a header: valid UTF-8, and cut short if it is long.
func Words(err error) string {
	words := err.Error()
	if len(words) > maxWordsBytes {
		words = words[:maxWordsBytes] + "..."
	}
	return strings.ToValidUTF8(words, "?")
}
