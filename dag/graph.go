package dag

import (
	"encoding/json"
	"slices"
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

// lookupNames returns all names that find the graph's plan.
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
	// EachChunk runs the step once for each response of an earlier step with Traits.Decoupled, and not on their whole.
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
