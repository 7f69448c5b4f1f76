package document

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variable  = regexp.MustCompile(`^\$\{([A-Za-z_][A-Za-z0-9_]*)(:-([^}]*))?\}$`)
)

// expand fills in ${VAR} and ${VAR:-default}. The text has been parsed already, so a variable cannot add structure.
func (r *Reader) expand(n *Node) {
	if r.Verbatim || !strings.Contains(n.Text, "${") {
		return
	}
	n.Text = reference.ReplaceAllStringFunc(n.Text, func(match string) string {
		value, err := resolveReference(match)
		if err != nil {
			r.Report(n.Line, err.Error())
			n.Broken = true
		}
		return value
	})
}

// resolveReference returns the text that replaces one match of reference, even beside an error.
func resolveReference(match string) (string, error) {
	if match == "$${" {
		return "${", nil
	}
	parts := variable.FindStringSubmatch(match)
	if parts == nil {
		return match, fmt.Errorf("%q is neither ${VAR} nor ${VAR:-default}: for a plain ${, write $${", match)
	}
	name := parts[1]
	hasDefault := parts[2] != ""
	defaultValue := parts[3]
	if strings.Contains(defaultValue, "${") {
		return match, fmt.Errorf("${%s:-...}: a default cannot hold another variable", name)
	}

	value, isSet := os.LookupEnv(name)
	if value == "" && hasDefault {
		return defaultValue, nil
	}
	if !isSet {
		return "", fmt.Errorf("environment variable %s is not set: set it, or write ${%[1]s:-default}", name)
	}
	return value, nil
}
