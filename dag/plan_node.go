package dag

import (
	"slices"

	"github.com/tutti-gateway/tutti/internal/step/formula"
	"github.com/tutti-gateway/tutti/tensor"
)

// node is one compiled step. Node 0 is no step: it stands for the ensemble's inputs, and gives them as its outputs.
//
// A node also names a level, which is a list of rows. The inputs node names the rows of the request, and a FanOut step
// names the pieces that it makes. A step runs once for each row of its input level.
type node struct {
	Node
	Signature
	id      int
	metrics *Metrics

	// portsUnknown marks a step whose Check failed or was deferred. It takes and gives whatever the config wires.
	portsUnknown bool
	pending      error // why its Check was deferred, or nil

	// Wiring.
	links        []link // by input port
	when         *formula.Program
	whenLinks    []link  // the tensors that when reads
	dependencies []*node // the steps that it reads, each once
	uses         []*Plan // the plans that it got from Site.Ensemble
	// The levels differ only for a FanOut or a Gather step.
	inputLevel, outputLevel *node

	// What a run does to its answers.
	fallback    []tensor.Tensor // its outputs in a row that fails, under on_error
	marksWanted bool            // its text may reach a step that ReadsMarks
	castOutputs []int           // the Loose outputs that must have their declared types
	sizes       outputSizes

	// Streaming. endedBefore is nil unless the step's chunks are relayed.
	endedBefore     map[*node]bool // the nodes that have ended before it starts
	followers       []*node        // the steps that take its chunks
	runsPerResponse bool           // the step is a follower that runs on each response of a decoupled step

	// Loading.
	files    *fileTracker
	weights  []WeightList
	identity [32]byte // a digest of its config and bound types, by which a reload knows it again
	loaded   Step     // what Open returned
	step     Step     // what a run calls: loaded, behind its cache if it has one
}

// isInputs reports whether n is the inputs node or, as a level, the rows of the request.
func (n *node) isInputs() bool { return n.id == 0 }

// isWithin reports whether each row of level n is, or is a piece of, a row of the other level.
func (n *node) isWithin(other *node) bool {
	for ; n != other; n = n.inputLevel {
		if n.isInputs() {
			return false
		}
	}
	return true
}

// allLinks returns the links of the step's inputs, and then those of its condition.
func (n *node) allLinks() []link { return slices.Concat(n.links, n.whenLinks) }

// soleSource returns the tensor that an input is wired to, if that is exactly one, and otherwise zero.
func (n *node) soleSource(input string) outputRef {
	if port := portIndex(n.Inputs, input); port >= 0 && len(n.links[port].from) == 1 {
		return n.links[port].from[0]
	}
	return outputRef{}
}

// namesInput reports whether the config wires an input itself.
func (n *node) namesInput(input string) bool {
	return slices.ContainsFunc(n.Wires, func(w Wire) bool { return w.Name == input })
}

// outputRef is one output of one node: a tensor that wires can name.
type outputRef struct {
	node *node
	port int
}

func (r outputRef) output() Port { return r.node.Outputs[r.port] }

// String returns the tensor's name in a config: INPUT or STEP.OUTPUT.
func (r outputRef) String() string {
	if r.node.isInputs() {
		return r.output().Name
	}
	return r.node.Name + "." + r.output().Name
}

// link is a compiled Wire.
type link struct {
	// from has the choices, of which each row takes the first that is there. It is empty for an unwired input.
	from []outputRef
	at   Position
	// checkValues is set where the types cannot prove that every value fits its port.
	checkValues bool
}

// indexOf returns the first of the link's choices that a node gives, or -1.
func (l link) indexOf(n *node) int {
	return slices.IndexFunc(l.from, func(choice outputRef) bool { return choice.node == n })
}

func tensorNames(refs []outputRef) (names []string) {
	for _, ref := range refs {
		names = append(names, ref.String())
	}
	return names
}
