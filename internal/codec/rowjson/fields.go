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

var options = []string{"_outputs", "_parameters"}

// Ignore says whether to pass over a record's field that is no input. slip says that the name is probably misspelled.
type Ignore func(name string, slip bool) bool

// InputNames returns those of a plan's inputs, in order.
func InputNames(plan *dag.Plan) []string {
	names := make([]string, len(plan.Inputs()))
	for i, in := range plan.Inputs() {
		names[i] = in.Name
	}
	return names
}

// Meant returns the option, or the one of a record's absent inputs, for which a name is probably a slip.
func Meant(name string, absent []string) (meant string, slip bool) {
	if at := slices.IndexFunc(absent, func(input string) bool { return datafile.Misspelled(name, input) }); at >= 0 {
		return absent[at], true
	}
	if strings.HasPrefix(name, "_") {
		meant = suggest.Nearest(name, options)
	}
	return meant, meant != ""
}

// UnknownName words the error for a field or column that is a slip for another name.
func UnknownName(what, name, meant string) string {
	return fmt.Sprintf("unknown %s %.80q: did you mean %q?", what, name, meant)
}

// otherFields are those of a record that are not spelled as an input or an option.
type otherFields struct {
	names  []string
	values []jsontext.Value
}

// resolve gives an absent input the field that has its name in another spelling, and has the rest passed over.
func (o otherFields) resolve(inputs []dag.Port, fields []jsontext.Value, ignore Ignore) error {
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
		if meant, slip := Meant(name, absent); !ignore(name, slip) {
			return invalidf("%s", UnknownName("field", name, meant))
		}
	}
	return nil
}
