package dag

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// Plan is a compiled ensemble. Once its Set has opened it, it is a Step, and nothing in it changes.
type Plan struct {
	name    string
	set     *Set
	metrics *Metrics

	inputs   []Port
	defaults []tensor.Tensor // by input
	outputs  []Port
	links    []link  // by output
	nodes    []*node // by id
	order    []*node // the steps that some output needs, each after those that it reads

	// Derived from all the steps.
	traits        Traits
	hooks         Hooks   // only MakesMarks and ReadsMarks
	defaultDemand *demand // for the outputs that are not hidden
	sliceRows     int     // the most rows in a slice
	acrossRows    bool    // the rows of a request must not be sliced

	wantsCache       bool                     // the config says cache: true of the ensemble
	usesCache        bool                     // the plan, or anything that it runs, has a cache
	cached           Step                     // the plan behind its cache, or nil
	knownFingerprint atomic.Pointer[[32]byte] // nil until it is first needed

	models []*demandedStep // those that it loads on demand, once it is open

	opened  bool
	loadErr error // why the plan did not compile or open
	pending error // why some step cannot answer, in words for a caller
	halted  bool  // the plan can answer no row, for the reason in pending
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

// Streams reports whether some step gives its answer in chunks.
func (p *Plan) Streams() bool { return p.traits.Streams }

// Decoupled reports whether the plan's chunks are responses of their own, as a decoupled model's are.
func (p *Plan) Decoupled() bool { return p.traits.Decoupled }

// Caches reports whether the plan, or anything that it runs, has a cache.
func (p *Plan) Caches() bool { return p.usesCache }

// Metrics returns the metrics of the plan as a whole, which count what its cache does.
func (p *Plan) Metrics() *Metrics { return p.metrics }

// signature returns the signature that the plan has as a step, without Open.
func (p *Plan) signature() Signature {
	signature := Signature{Inputs: p.inputs, Outputs: p.outputs, Traits: p.traits, Hooks: p.hooks}
	if p.acrossRows {
		signature.Flow = AcrossRows
	}
	return signature
}

// Pending returns why the plan's types are not all known yet, if it waits for a server to learn a step's signature.
func (p *Plan) Pending() error { return p.pending }

// Unavailable returns why the plan can answer no row at all, or nil. A pending plan may still answer the rows that do
// not need the step whose signature is unknown.
func (p *Plan) Unavailable() error {
	if p.halted {
		return p.pending
	}
	return nil
}

// Failure returns why an Isolated plan did not compile or load, or nil. Waiting for a server is no failure.
func (p *Plan) Failure() error {
	if p.loadErr == nil {
		return nil
	}
	return Reveal(p.pending)
}

// Want returns the Request.Outputs that asks for the named outputs.
func (p *Plan) Want(names []string) ([]bool, error) {
	wanted := make([]bool, len(p.outputs))
	for _, name := range names {
		i := portIndex(p.outputs, name)
		if i < 0 {
			return nil, p.errUnknownOutput(name)
		}
		if wanted[i] {
			return nil, Errorf(Invalid, "output %q is asked for twice", name)
		}
		wanted[i] = true
	}
	return wanted, nil
}

func (p *Plan) errUnknownOutput(name string) error {
	message := suggest.Unknown("output", name, portNames(p.outputs))
	exposesSteps := slices.ContainsFunc(p.outputs, func(out Port) bool { return out.Hidden })
	if strings.Contains(name, ".") && !exposesSteps {
		message += " (a step's output needs expose: true on the ensemble)"
	}
	return Errorf(Invalid, "%s", message)
}

// SplitsTraffic reports whether chance decides which of several models answers a row.
func (p *Plan) SplitsTraffic() bool { return p.traits.SplitsTraffic }
