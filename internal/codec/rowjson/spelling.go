package rowjson

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
)

// This file deals with the fields of a record that are not spelled as an input or an option.

// Ignore says whether to pass over a record's field that is no input. misspelled says that the field's name is probably
// a mistake for that of an input or an option.
type Ignore func(name string, misspelled bool) bool

// Meant returns what a name is probably a misspelling of: one of the inputs that a record lacks, or an option.
func Meant(name string, absentInputs []string) (meant string, misspelled bool) {
	for _, input := range absentInputs {
		if datafile.Misspelled(name, input) {
			return input, true
		}
	}
	if strings.HasPrefix(name, "_") {
		meant = suggest.Nearest(name, optionNames)
	}
	return meant, meant != ""
}

// UnknownName returns the message for a misspelled name. what is "field" or "column".
func UnknownName(what, name, meant string) string {
	return fmt.Sprintf("unknown %s %.80q: did you mean %q?", what, name, meant)
}

// otherFields are the fields of a record that match no input and no option exactly.
type otherFields struct {
	names  []string
	values []jsontext.Value
}

func (o *otherFields) add(name string, value jsontext.Value) {
	o.names = append(o.names, name)
	o.values = append(o.values, value)
}

// resolve gives each absent input the field that has its name in another spelling. Any other field is
// refused, unless ignore lets it pass.
func (o *otherFields) resolve(inputs []dag.Port, fields []jsontext.Value, ignore Ignore) error {
	var (
		absent []string
		used   []int
	)
	for port, in := range inputs {
		if fields[port] != nil {
			continue
		}
		switch found := datafile.Find(o.names, in.Name); len(found) {
		case 0:
			absent = append(absent, in.Name)
		case 1:
			fields[port] = o.values[found[0]]
			used = append(used, found[0])
		default:
			return invalidf("two fields are named %q", in.Name)
		}
	}

	for i, name := range o.names {
		if slices.Contains(used, i) {
			continue
		}
		if meant, misspelled := Meant(name, absent); !ignore(name, misspelled) {
			return invalidf("%s", UnknownName("field", name, meant))
		}
	}
	return nil
}
