package document_test

import (
	"fmt"
	"testing"

	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

func TestEveryIntegerTypeIsReadInItsRange(t *testing.T) {
	for text, want := range map[string]string{
		"{small: -128, natural: 65535}": "{-128 65535}",
		"small: 128":                    `small: expected a whole number, but got "128"`,
		"natural: 65536":                `natural: expected a whole number from 0, but got "65536"`,
		"natural: -1":                   `natural: expected a whole number from 0, but got "-1"`,
	} {
		var keys struct {
			Small   int8   `key:"small"`
			Natural uint16 `key:"natural"`
		}
		var got string
		r := document.Reader{Report: func(_ int, message string) { got += message }}
		if r.Decode(r.Parse([]byte(text), false), "", &keys) {
			got += fmt.Sprint(keys)
		}
		if got != want {
			t.Errorf("%s gives %s", text, got)
		}
	}
}
