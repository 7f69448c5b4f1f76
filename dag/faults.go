package dag

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Position is a line of a config file.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Fault is something wrong in a config. A warning does not keep it from running.
type Fault struct {
	At      Position
	Message string
	Warning bool
}

func (f Fault) String() string {
	if f.Warning {
		return fmt.Sprintf("%s: warning: %s", f.At, f.Message)
	}
	return fmt.Sprintf("%s: %s", f.At, f.Message)
}

// Faults is all that is wrong in a config.
type Faults []Fault

// Error gives a line for each fault, in the order of the files.
func (f Faults) Error() string {
	sorted := slices.SortedStableFunc(slices.Values(f), func(a, b Fault) int {
		return cmp.Or(cmp.Compare(a.At.File, b.At.File), cmp.Compare(a.At.Line, b.At.Line))
	})
	var lines []string
	for _, fault := range sorted {
		lines = append(lines, fault.String())
	}
	return strings.Join(slices.Compact(lines), "\n")
}

// Err returns f, or nil if it holds only warnings.
func (f Faults) Err() error {
	if slices.ContainsFunc(f, func(fault Fault) bool { return !fault.Warning }) {
		return f
	}
	return nil
}

// Addf adds a fault that is not a warning.
func (f *Faults) Addf(at Position, format string, args ...any) {
	*f = append(*f, Fault{At: at, Message: fmt.Sprintf(format, args...)})
}
