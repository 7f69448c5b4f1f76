// Package suggest finds the known name that a mistyped one was meant to be, for error messages.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	maxNameBytes = 80
	maxListed    = 24
)

// Nearest returns the known name that name is most likely a slip for, or an empty string.
func Nearest(name string, known []string) string {
	name = strings.ToLower(shorten(name))
	nearest := ""
	leastDistance := max(2, len(name)/3) + 1
	for _, candidate := range known {
		if distance := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); distance < leastDistance {
			nearest = candidate
			leastDistance = distance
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
	list := "expected one of: " + strings.Join(known[:min(len(known), maxListed)], ", ")
	if len(known) > maxListed {
		list += ", ..."
	}
	return list
}

// Unknown returns a whole message, such as: unknown key "mdoe": did you mean "mode"?
func Unknown(what, name string, known []string) string {
	return fmt.Sprintf("unknown %s %q: %s", what, shorten(name), Hint(name, known))
}

func shorten(name string) string {
	if len(name) > maxNameBytes {
		return strings.ToValidUTF8(name[:maxNameBytes], "") + "..."
	}
	return name
}
