package dag

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dominikbraun/graph"
)

// The graph library fails only on a missing or repeated vertex or edge, and the compiler makes none.
func sure[T any](value T, err error) T {
	if err != nil {
		panic("dag: bug: " + err.Error())
	}
	return value
}

// dependencies returns the steps, with an edge from each to those that it reads.
// Node 0 is left out: the library's search for cycles takes a vertex of 0 for none.
func (b *builder) dependencies() graph.Graph[int, int] {
	g := graph.New(graph.IntHash, graph.Directed())
	for _, n := range b.nodes[1:] {
		sure(0, g.AddVertex(n.id))
	}
	for _, n := range b.nodes[1:] {
		for _, earlier := range n.after {
			sure(0, g.AddEdge(n.id, earlier.id))
		}
	}
	return g
}

// sort returns the steps, each after those that it reads. It reports each cycle and cuts its steps loose.
func (b *builder) sort() []*node {
	g := b.dependencies()
	for _, component := range sure(graph.StronglyConnectedComponents(g)) {
		if first := b.nodes[slices.Min(component)]; len(component) > 1 || slices.Contains(first.after, first) {
			b.faults.Addf(first.At, "steps form a cycle: %s", b.spell(g, first, component))
			for _, id := range component {
				b.nodes[id].after = nil
				b.nodes[id].blind = true
			}
		}
	}
	var order []*node
	for _, id := range slices.Backward(sure(graph.StableTopologicalSort(b.dependencies(), func(a, b int) bool { return a > b }))) {
		order = append(order, b.nodes[id])
	}
	return order
}

// spell writes one cycle through a step, in the direction that tensors flow.
func (b *builder) spell(g graph.Graph[int, int], first *node, component []int) string {
	path := []int{first.id}
	if !slices.Contains(first.after, first) {
		next := first.after[slices.IndexFunc(first.after, func(n *node) bool { return slices.Contains(component, n.id) })]
		path = sure(graph.ShortestPath(g, next.id, first.id))
	}
	var names []string
	for _, id := range slices.Backward(path) {
		names = append(names, b.nodes[id].Name)
	}
	return strings.Join(append(names, first.Name), " -> ")
}

// prune keeps the steps that some output needs. The others are never opened.
func (b *builder) prune(order []*node) {
	g := b.dependencies()
	outputs := len(b.nodes)
	sure(0, g.AddVertex(outputs))
	read := map[int]bool{0: true}
	for _, l := range b.links {
		for _, s := range l.from {
			if !read[s.node.id] {
				read[s.node.id] = true
				sure(0, g.AddEdge(outputs, s.node.id))
			}
		}
	}
	sure(0, graph.DFS(g, outputs, func(id int) bool {
		read[id] = true
		return false
	}))
	certain := b.wiringIsKnown()
	for _, n := range order {
		if read[n.id] {
			b.order = append(b.order, n)
		} else if certain {
			b.faults = append(b.faults, Fault{n.At, fmt.Sprintf("step %q never runs, because no output needs it", n.Name), true})
		}
	}
}

// demand is the part of a plan that some outputs need.
type demand struct {
	outputs []bool
	steps   []need  // by node id
	roots   []*node // the steps that read only the inputs
	forks   bool    // some step has several readers, so branches may run at once
}

type need struct {
	outputs []bool // nil if the step is not run
	readers []*node
}

func (p *Plan) demand(outputs []bool) *demand {
	d := &demand{outputs: outputs, steps: make([]need, len(p.nodes))}
	want := func(links ...link) {
		for _, l := range links {
			for _, s := range l.from {
				step := &d.steps[s.node.id]
				if step.outputs == nil {
					step.outputs = make([]bool, len(s.node.Outputs))
				}
				step.outputs[s.port] = true
			}
		}
	}
	for i, l := range p.links {
		if outputs[i] {
			want(l)
		}
	}
	for _, n := range slices.Backward(p.order) {
		if d.steps[n.id].outputs == nil {
			continue
		}
		want(n.links...)
		want(n.tests...)
		if len(n.after) == 0 {
			d.roots = append(d.roots, n)
		}
		for _, earlier := range n.after {
			readers := &d.steps[earlier.id].readers
			*readers = append(*readers, n)
			d.forks = d.forks || len(*readers) > 1
		}
	}
	slices.SortFunc(d.roots, func(a, b *node) int { return cmp.Compare(a.id, b.id) })
	d.forks = d.forks || len(d.roots) > 1
	return d
}
