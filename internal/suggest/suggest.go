// Package suggest helps a message say what was meant.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	longestName = 80
	mostListed  = 24
)

// Nearest returns the known name that name is most likely a slip for, or an empty string.
func Nearest(name string, known []string) string {
	name = strings.ToLower(cut(name))
	nearest := ""
	least := max(2, len(name)/3) + 1
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); distance < least {
			nearest = candidate
			least = distance
		}
	}
	return nearest
}

// Hint ends a message about an unknown name, with the nearest known one or else with all of them.
func Hint(name string, known []string) string {
	if len(known) == 0 {
		return "there are none"
	}
	if nearest := Nearest(name, known); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	list := "expected one of: " + strings.Join(known[:min(len(known), mostListed)], ", ")
	if len(known) > mostListed {
		list += ", ..."
	}
	return list
}

// Unknown returns a whole message, such as: unknown key "mdoe": did you mean "mode"?
func Unknown(what, name string, known []string) string {
	return fmt.Sprintf("unknown %s %q: %s", what, cut(name), Hint(name, known))
}

func cut(name string) string {
	if len(name) > longestName {
		return strings.ToValidUTF8(name[:longestName], "") + "..."
	}
	return name
}
