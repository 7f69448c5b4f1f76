package dag

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/tensor"
)

// Graph is one ensemble as a config describes it, before anything is checked.
type Graph struct {
	// Name labels the plan in metrics, spans and errors, and finds it.
	Name    string
	At      Position
	Inputs  []Input
	Nodes   []Node
	Outputs []Wire
	// Expose lets a request ask for any step's output, as STEP.OUTPUT.
	Expose bool
	// Cache keeps the answers of the whole ensemble.
	Cache bool

	// The rest is for a reader that makes several graphs for one thing that users name. Most graphs leave it zero.

	// Keys are further names by which steps and Set.Plan find the plan. No error suggests them to a user.
	Keys []string
	// KeysOnly says that only Keys find the plan. Name then just labels it, and other graphs may have the same.
	KeysOnly bool
	// Hidden keeps the plan out of Set.Plans.
	Hidden bool
	// AllowUnderscore lets the names of inputs, steps and outputs start with _, which is otherwise kept for options.
	AllowUnderscore bool
	// Isolated lets the other plans serve without this one. Its faults in the file of At are then warnings that halt it.
	Isolated bool
}

// lookupNames returns all that find the graph's plan.
func (g *Graph) lookupNames() []string {
	if g.KeysOnly {
		return g.Keys
	}
	return append(slices.Clone(g.Keys), g.Name)
}

// Input is an input of an ensemble.
type Input struct {
	Name string
	At   Position
	// Type is unknown if the reader has reported a fault in it.
	Type     tensor.Type
	Optional bool
	// Default stands in where a row has no value.
	Default tensor.Tensor
}

// Node is one step of a Graph.
type Node struct {
	Name, Kind string
	At         Position
	// Keys has the position of each of the step's keys.
	Keys map[string]Position
	// Config is nil if the reader has reported a fault in it. The rest of the graph is still checked.
	Config Config
	// Wires are the step's inputs, where the config names them.
	Wires []Wire
	// When is a condition. The step skips the rows for which it is false.
	When string
	// Timeout, if not zero, bounds one call of the step, with its wait in a queue.
	Timeout time.Duration
	// Pure, if not nil, overrides what the kind says of itself.
	Pure *bool
	// Cache keeps the step's answers.
	Cache bool
	// EachChunk runs the step once for each response of an earlier step that has Responses, and not on their whole.
	EachChunk bool
	// ContinueOnError lets a row go on when the step fails on it. Its outputs are those of Fallback, or absent.
	ContinueOnError bool
	Fallback        Map[json.RawMessage]
}

// Wire gives a name to a tensor, INPUT or STEP.OUTPUT. With several, each row takes the first that is there.
type Wire struct {
	Name string
	From []string
	At   Position
}

// SectionConfig is a decoded Section, with its place in the config.
type SectionConfig struct {
	Section Section
	// Kind names the kind whose steps share it.
	Kind string
	At   Position
	// Keys has the position of each of its keys.
	Keys map[string]Position
}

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
	var lines []string
	for _, fault := range slices.SortedStableFunc(slices.Values(f), func(a, b Fault) int {
		return cmp.Or(cmp.Compare(a.At.File, b.At.File), cmp.Compare(a.At.Line, b.At.Line))
	}) {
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
