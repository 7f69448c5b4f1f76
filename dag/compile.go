package dag

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	maxSteps   = 2000
	maxNesting = 32
	// sliceRowsPerCore bounds the rows whose intermediate tensors one request holds at a time. It leaves a
	// batcher enough rows to find some of like length for every core.
	sliceRowsPerCore = 64
)

// Options are the surroundings of a compilation.
type Options struct {
	Files Files
	// Sections belong to the set from now on. They are closed if there is none.
	Sections []SectionConfig
	// CheckOnly says that the plans will not be opened. A step whose files are Unavailable is then only a warning.
	CheckOnly bool
	// Previous, if not nil, is the set that this one will replace. What has not changed is shared with it, and not
	// loaded again. It must not be opened meanwhile.
	Previous *Set
	// Directory, if not nil, answers Set.Find.
	Directory Directory
}

// Compile checks the graphs, and reports all their faults at once. The set is nil unless all are warnings.
func Compile(ctx context.Context, graphs []Graph, options Options) (*Set, Faults) {
	c := &compiler{Options: options, graphs: map[string]*Graph{}, plans: map[string]*Plan{}, changes: map[described]change{}}
	defer c.forget()
	for i, g := range graphs {
		for _, name := range g.lookupNames() {
			if c.graphs[name] != nil {
				c.faults.Addf(g.At, "there are two ensembles named %q", name)
			}
			c.graphs[name] = &graphs[i]
		}
	}
	set := &Set{byName: c.plans, apart: map[*Plan]bool{}, sections: map[string]*held{}, labels: map[[2]string]*Metrics{}, steps: map[*Metrics]*held{}}
	set.directory = options.Directory
	for _, g := range graphs {
		if !g.KeysOnly {
			set.names = append(set.names, g.Name)
		}
	}
	set.names = slices.Compact(slices.Sorted(slices.Values(set.names)))
	c.set = set
	if c.Previous != nil {
		set.spare = maps.Clone(c.Previous.steps)
	}
	for _, shared := range options.Sections {
		c.addSection(ctx, shared)
	}
	for _, g := range graphs {
		plan, _ := c.plan(ctx, g.lookupNames()[0]) // fails only for a name that a step gives
		set.plans = append(set.plans, plan)
		if !g.Hidden {
			set.listed = append(set.listed, plan)
		}
	}
	if c.faults.Err() != nil {
		_ = set.Close() // nothing is open, and the faults are what matters
		return nil, c.faults
	}
	return set, c.faults
}

// forget cuts the sites loose. A step may keep its own across reloads, and would hold every earlier set through it.
func (c *compiler) forget() {
	for _, site := range c.sites {
		site.compiler = nil
		site.step = nil
	}
}

func (c *compiler) addSection(ctx context.Context, shared SectionConfig) {
	var keys any = shared.Section
	if wrapper, ok := keys.(interface{ Unwrap() any }); ok {
		keys = wrapper.Unwrap()
	}
	h := &held{Closer: shared.Section, identity: digest(keys), files: &ledger{Files: c.Files}}
	if c.Previous != nil && c.set.takeOver(c.Previous.sections[shared.Kind], h.identity, h.files) {
		c.set.sections[shared.Kind] = c.Previous.sections[shared.Kind]
		return
	}
	c.set.sections[shared.Kind] = c.set.hold(h)
	if err := guarded(func() error { return shared.Section.Check(ctx, h.files) }); err != nil {
		c.reportAt(shared.Kind, shared.At, shared.Keys, err)
	}
}

type compiler struct {
	Options
	set    *Set
	graphs map[string]*Graph
	plans  map[string]*Plan
	path   []string // the ensembles being compiled, outermost first
	faults Faults
	sites  []*Site
	// changes keeps what is known of nested ensembles, each of which many steps may call.
	changes map[described]change
}

func (c *compiler) plan(ctx context.Context, name string) (*Plan, error) {
	switch at := slices.Index(c.path, name); {
	case c.plans[name] != nil:
		return c.plans[name], nil
	case c.graphs[name] == nil:
		return nil, errors.New(suggest.Unknown("ensemble", name, c.set.names))
	case at >= 0:
		return nil, fmt.Errorf("ensembles form a cycle: %s -> %s", strings.Join(c.path[at:], " -> "), name)
	case len(c.path) == maxNesting:
		return nil, fmt.Errorf("ensembles nest deeper than the limit of %d", maxNesting)
	}
	c.path = append(c.path, name)
	g := c.graphs[name]
	earlier := len(c.faults)
	plan := &Plan{name: g.Name, set: c.set, label: c.labelOf(g.Name, "")}
	b := &builder{compiler: c, graph: g, Plan: plan, steps: map[string]*node{}, firstFault: earlier}
	b.build(ctx)
	c.path = c.path[:len(c.path)-1]
	for _, name := range g.lookupNames() {
		c.plans[name] = plan
	}
	if g.Isolated {
		b.standApart(c.faults[earlier:])
	}
	return plan, nil
}

// wiringIsKnown reports whether every step of this graph has its ports and wires. Next to a fault or an unchecked step,
// a step that looks unused may only have lost its reader. Warnings, and the faults of earlier graphs, change no wire.
func (b *builder) wiringIsKnown() bool {
	return b.faults[b.firstFault:].Err() == nil && !slices.ContainsFunc(b.nodes, func(n *node) bool { return n.blind })
}

// standApart turns the graph's own faults into warnings, and halts its plan with them.
func (b *builder) standApart(faults Faults) {
	b.Plan.set.apart[b.Plan] = true
	var own Faults
	for i, fault := range faults {
		if !fault.Warning && fault.At.File == b.graph.At.File {
			own = append(own, fault)
			faults[i].Warning = true
		}
	}
	if own != nil {
		b.broken = errors.New(own.Error())
	}
	for _, n := range b.nodes {
		for _, used := range n.uses {
			b.broken = cmp.Or(b.broken, used.broken)
		}
	}
	if b.broken != nil {
		b.pending = notLoaded(b.broken)
		b.halted = true
	}
}

// builder compiles one graph. After a fault it goes on with unknown types, which fit anything, so that one
// mistake is reported once and the next one too.
type builder struct {
	// firstFault is where this graph's faults begin among the compiler's.
	firstFault int
	*compiler
	*Plan
	graph *Graph
	steps map[string]*node
}

func (b *builder) build(ctx context.Context) {
	b.declareInputs()
	if len(b.graph.Nodes) > maxSteps {
		b.faults.Addf(b.graph.At, "ensemble %q has %d steps, and the limit is %d", b.name, len(b.graph.Nodes), maxSteps)
		return
	}
	for _, step := range b.graph.Nodes {
		b.declare(ctx, step)
	}
	for _, n := range b.nodes[1:] {
		b.wire(n)
	}
	for _, n := range b.nodes[1:] {
		b.wireAlong(n)
	}
	b.wireOutputs()
	order := b.sort()
	for _, n := range order {
		b.bind(n)
	}
	b.bindOutputs()
	b.prune(order)
	b.summarize()
	b.findMarkReaders()
	b.findLooseReaders()
	b.checkCaching()
}

// report adds the faults in an error of a step's Check or Bind.
func (b *builder) report(n *node, err error) {
	b.reportAt(fmt.Sprintf("step %q", n.Name), n.At, n.Keys, err)
}

func (c *compiler) reportAt(where string, at Position, keys map[string]Position, err error) {
	// Only an outer errors.Join is a list of faults. An error that wraps several in words of its own is one.
	if joined, ok := err.(interface{ Unwrap() []error }); ok && fmt.Sprint(errors.Join(joined.Unwrap()...)) == err.Error() {
		for _, err := range joined.Unwrap() {
			c.reportAt(where, at, keys, err)
		}
		return
	}
	fault := Fault{At: at, Message: fmt.Sprintf("%s: %v", where, err)}
	if keyed, ok := errors.AsType[keyError](err); ok {
		fault.At = cmp.Or(keys[keyed.key], at)
	}
	if _, later := errors.AsType[laterError](err); later || c.CheckOnly && CodeOf(err) == Unavailable {
		fault.Warning = true
		fault.Message = fault.Message + "; so its inputs and outputs were not checked"
	}
	c.faults = append(c.faults, fault)
}

func (n *node) position(key string) Position { return cmp.Or(n.Keys[key], n.At) }

var unknownType = tensor.AnyShape(tensor.Any)
