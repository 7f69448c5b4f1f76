package dag

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag/residency"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	maxSteps   = 2000
	maxNesting = 32
)

// Options are the surroundings of a compilation.
type Options struct {
	Files Files
	// Sections belong to the set from now on. If Compile returns no set, it closes them.
	Sections []SectionConfig
	// CheckOnly says that the plans will not be opened. A step whose files are Unavailable is then only a warning.
	CheckOnly bool
	// Previous, if not nil, is the set that this one will replace. What has not changed is shared with it, and not
	// loaded again. The previous set must not be opened meanwhile.
	Previous *Set
	// Directory, if not nil, answers Set.Find.
	Directory Directory
	// Models, if not nil, loads each step that has a Footprint when it is called, and not when its set is opened.
	Models *residency.Manager
}

// Compile checks the graphs, and reports all their faults at once. The set is nil unless all are warnings.
func Compile(ctx context.Context, graphs []Graph, options Options) (*Set, Faults) {
	set := newSet(graphs, options)
	c := &compiler{
		Options:   options,
		set:       set,
		graphs:    map[string]*Graph{},
		revisions: map[describedOutput]nestedRevision{},
	}
	defer c.detachSites()
	for i, g := range graphs {
		for _, name := range g.lookupNames() {
			if c.graphs[name] != nil {
				c.faults.Addf(g.At, "there are two ensembles named %q", name)
			}
			c.graphs[name] = &graphs[i]
		}
	}
	for _, section := range options.Sections {
		c.addSection(ctx, section)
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

// compiler is the state of one call of Compile. It compiles each graph once, when its plan is first asked for.
type compiler struct {
	Options
	set    *Set
	graphs map[string]*Graph // by name and by key
	path   []string          // the ensembles being compiled, outermost first
	faults Faults
	sites  []*Site
	// revisions keeps what is known of nested ensembles, each of which many steps may call.
	revisions map[describedOutput]nestedRevision
}

// detachSites cuts the sites off from the compiler. A step may keep its site across reloads, and would otherwise keep
// every earlier set in memory through it.
func (c *compiler) detachSites() {
	for _, site := range c.sites {
		site.compiler = nil
		site.step = nil
	}
}

// plan returns the plan of an ensemble, and compiles it if need be. Faults within it go to c.faults.
func (c *compiler) plan(ctx context.Context, name string) (*Plan, error) {
	at := slices.Index(c.path, name)
	switch {
	case c.set.byName[name] != nil:
		return c.set.byName[name], nil
	case c.graphs[name] == nil:
		return nil, errors.New(suggest.Unknown("ensemble", name, c.set.names))
	case at >= 0:
		return nil, fmt.Errorf("ensembles form a cycle: %s -> %s", strings.Join(c.path[at:], " -> "), name)
	case len(c.path) == maxNesting:
		return nil, fmt.Errorf("ensembles nest deeper than the limit of %d", maxNesting)
	}

	c.path = append(c.path, name)
	g := c.graphs[name]
	plan := &Plan{name: g.Name, set: c.set, metrics: c.metricsFor(g, "")}
	b := &builder{compiler: c, graph: g, Plan: plan, steps: map[string]*node{}, firstFault: len(c.faults)}
	b.build(ctx)
	c.path = c.path[:len(c.path)-1]
	for _, name := range g.lookupNames() {
		c.set.byName[name] = plan
	}
	if g.Isolated {
		b.isolate()
	}
	return plan, nil
}

// builder compiles one graph into a plan. After a fault it goes on with unknown types, which fit anything, so that one
// mistake is reported once and the next one too.
type builder struct {
	*compiler
	*Plan
	graph *Graph
	steps map[string]*node // by name
	// firstFault is where this graph's faults begin among the compiler's.
	firstFault int
}

// unknownType fits any port.
var unknownType = tensor.AnyShape(tensor.Any)

// build goes through the phases of a compilation.
func (b *builder) build(ctx context.Context) {
	// Declare: learn the ports of the inputs and of each step.
	b.declareInputs()
	if len(b.graph.Nodes) > maxSteps {
		b.faults.Addf(b.graph.At, "ensemble %q has %d steps, and the limit is %d", b.name, len(b.graph.Nodes), maxSteps)
		return
	}
	for _, step := range b.graph.Nodes {
		b.declare(ctx, step)
	}

	// Wire: find the tensor that each port reads.
	for _, n := range b.nodes[1:] {
		b.wire(n)
	}
	for _, n := range b.nodes[1:] {
		b.wireAlong(n)
	}
	b.wireOutputs()

	// Bind: carry exact types from the inputs to the outputs.
	order := b.sortSteps()
	for _, n := range order {
		b.bind(n)
	}
	b.bindPlanOutputs()

	// Work out what a run needs to know.
	b.prune(order)
	b.deriveTraits()
	b.findMarkReaders()
	b.findLooseReaders()
	b.checkCaching()
}
