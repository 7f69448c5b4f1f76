package dag

import (
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/step/formula"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// Plan is a compiled ensemble. Once its Set has opened it, it is a Step, and nothing in it changes.
type Plan struct {
	name      string
	inputs    []Port
	defaults  []tensor.Tensor
	outputs   []Port
	links     []link  // by output
	nodes     []*node // by id
	order     []*node // the steps that some output needs, each after those that it reads
	usual     *demand // for the outputs that are not hidden
	traits    Traits  // what its steps have between them
	hooks     Hooks   // whether it makes or reads marks
	set       *Set
	label     *Metrics
	cache     bool
	caches    bool     // it or something in it
	cached    Step     // the plan behind its cache
	sum       [32]byte // its fingerprint, once that was needed
	broken    error    // why it did not load
	sliceRows int
	together  bool // the rows of a request must not be sliced
	pending   error
	halted    bool // it is pending, and can answer no row
	opened    bool
}

// node is one step. Node 0 stands for the ensemble's inputs, and gives them as its outputs.
type node struct {
	Node
	Signature
	id int
	// blind marks a step whose ports could not be learned. It takes and gives whatever the config wires.
	blind    bool
	pending  error  // why, if they will be known later
	links    []link // by input port
	when     *formula.Program
	tests    []link // the tensors that when reads
	fallback []tensor.Tensor
	after    []*node // the steps that it reads, each once
	uses     []*Plan
	// reads is the level of its inputs, and gives that of its outputs. They differ for FanOut and Gather.
	reads, gives *node
	label        *Metrics
	files        *ledger
	weights      []WeightList
	made         [32]byte // a digest of the config and the types that Open was given
	loaded, step Step     // without and with its cache

	marksWanted bool // its text may reach a step that ReadsMarks

	strict []int // the Loose outputs that must have their declared types

	// For a step that streams: the steps that have ended before it starts, and those that take its pieces.
	settled   map[*node]bool
	followers []*node
	follows   bool // it runs on each response of an earlier step
}

// A level is a list of rows: those of the request, or the pieces that one step made. It is named by the node that
// made it, so the request's level is node 0.

// within reports whether each row of level n is, or is a piece of, a row of the other level.
func (n *node) within(other *node) bool {
	for ; n != other; n = n.reads {
		if n.id == 0 {
			return false
		}
	}
	return true
}

// slot is one output of one node.
type slot struct {
	node *node
	port int
}

func (s slot) output() Port { return s.node.Outputs[s.port] }

func (s slot) String() string {
	if s.node.id == 0 {
		return s.output().Name
	}
	return s.node.Name + "." + s.output().Name
}

// link is a compiled Wire.
type link struct {
	from []slot // empty for an unwired input
	at   Position
	// recheck is set where the types cannot prove that every value fits its port.
	recheck bool
}

// Name returns the ensemble's name.
func (p *Plan) Name() string { return p.name }

// Inputs returns the ensemble's inputs. The caller must not change them.
func (p *Plan) Inputs() []Port { return p.inputs }

// Outputs returns the ensemble's outputs, the hidden ones last. The caller must not change them.
func (p *Plan) Outputs() []Port { return p.outputs }

// Parameters returns the names of the request parameters that some step reads.
func (p *Plan) Parameters() []string { return p.traits.Parameters }

// AnyParameters reports whether some step reads whatever parameters it is sent.
func (p *Plan) AnyParameters() bool { return p.traits.AnyParameters }

// Streams reports whether some step gives its answer in pieces.
func (p *Plan) Streams() bool { return p.traits.Streams }

// Decoupled reports whether those are responses of their own, as a decoupled model's are.
func (p *Plan) Decoupled() bool { return p.traits.Decoupled }

// Caches reports whether the plan, or anything that it runs, has a cache.
func (p *Plan) Caches() bool { return p.caches }

// Metrics returns the plan's own, which counts what its cache does.
func (p *Plan) Metrics() *Metrics { return p.label }

// signature returns the plan's as a step, without Open.
func (p *Plan) signature() Signature {
	signature := Signature{Inputs: p.inputs, Outputs: p.outputs, Traits: p.traits, Hooks: p.hooks}
	if p.together {
		signature.Flow = AcrossRows
	}
	return signature
}

// Pending returns why the plan's types are not all known yet, if it waits for a server to learn a step's signature.
func (p *Plan) Pending() error { return p.pending }

// Unavailable returns Pending, unless the plan can answer the rows that do without that step.
func (p *Plan) Unavailable() error {
	if p.halted {
		return p.pending
	}
	return nil
}

// Want returns the Request.Outputs that asks for the named outputs.
func (p *Plan) Want(names []string) ([]bool, error) {
	wanted := make([]bool, len(p.outputs))
	for _, name := range names {
		switch i := portIndex(p.outputs, name); {
		case i < 0 && strings.Contains(name, ".") && !slices.ContainsFunc(p.outputs, func(out Port) bool { return out.Hidden }):
			return nil, Errorf(Invalid, "%s (a step's output needs expose: true on the ensemble)", suggest.Unknown("output", name, portNames(p.outputs)))
		case i < 0:
			return nil, Errorf(Invalid, "%s", suggest.Unknown("output", name, portNames(p.outputs)))
		case wanted[i]:
			return nil, Errorf(Invalid, "output %q is asked for twice", name)
		default:
			wanted[i] = true
		}
	}
	return wanted, nil
}

func portIndex(ports []Port, name string) int {
	return slices.IndexFunc(ports, func(port Port) bool { return port.Name == name })
}

func portNames(ports []Port) []string {
	names := make([]string, len(ports))
	for i, port := range ports {
		names[i] = port.Name
	}
	return names
}
