package dag

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dominikbraun/graph"
)

// must is for calls of the graph library, which fails only on a missing or repeated vertex or edge.
// The compiler makes none.
func must[T any](value T, err error) T {
	if err != nil {
		panic("dag: bug: " + err.Error())
	}
	return value
}

// dependencyGraph returns the steps, with an edge from each to those that it reads.
// The inputs node is left out: the library's search for cycles takes a vertex of 0 for none.
func (b *builder) dependencyGraph() graph.Graph[int, int] {
	g := graph.New(graph.IntHash, graph.Directed())
	for _, n := range b.nodes[1:] {
		must(0, g.AddVertex(n.id))
	}
	for _, n := range b.nodes[1:] {
		for _, earlier := range n.dependencies {
			must(0, g.AddEdge(n.id, earlier.id))
		}
	}
	return g
}

// sortSteps returns the steps, each after those that it reads. It reports each cycle, and drops the
// dependencies of its steps so that the rest can be checked.
func (b *builder) sortSteps() []*node {
	g := b.dependencyGraph()
	for _, component := range must(graph.StronglyConnectedComponents(g)) {
		first := b.nodes[slices.Min(component)]
		if len(component) == 1 && !slices.Contains(first.dependencies, first) {
			continue
		}
		b.faults.Addf(first.At, "steps form a cycle: %s", b.describeCycle(g, first, component))
		for _, id := range component {
			b.nodes[id].dependencies = nil
			b.nodes[id].portsUnknown = true
		}
	}

	// Edges point to what a step reads, so the sort gives readers first. Reversed, ties keep the order of the config.
	readersFirst := must(graph.StableTopologicalSort(b.dependencyGraph(), func(a, b int) bool { return a > b }))
	var order []*node
	for _, id := range slices.Backward(readersFirst) {
		order = append(order, b.nodes[id])
	}
	return order
}

// describeCycle writes one cycle through a step, in the direction that tensors flow.
func (b *builder) describeCycle(g graph.Graph[int, int], first *node, component []int) string {
	path := []int{first.id}
	if !slices.Contains(first.dependencies, first) {
		inCycle := func(n *node) bool { return slices.Contains(component, n.id) }
		next := first.dependencies[slices.IndexFunc(first.dependencies, inCycle)]
		path = must(graph.ShortestPath(g, next.id, first.id))
	}
	var names []string
	for _, id := range slices.Backward(path) {
		names = append(names, b.nodes[id].Name)
	}
	return strings.Join(append(names, first.Name), " -> ")
}

// prune keeps the steps that some output needs. The others are never opened.
func (b *builder) prune(order []*node) {
	g := b.dependencyGraph()
	outputs := len(b.nodes) // a vertex that reads what the outputs of the plan read
	must(0, g.AddVertex(outputs))
	read := map[int]bool{0: true}
	for _, l := range b.links {
		for _, source := range l.from {
			if !read[source.node.id] {
				read[source.node.id] = true
				must(0, g.AddEdge(outputs, source.node.id))
			}
		}
	}
	must(0, graph.DFS(g, outputs, func(id int) bool {
		read[id] = true
		return false
	}))

	certain := b.wiringIsKnown()
	for _, n := range order {
		if read[n.id] {
			b.order = append(b.order, n)
		} else if certain {
			message := fmt.Sprintf("step %q never runs, because no output needs it", n.Name)
			b.faults = append(b.faults, Fault{At: n.At, Message: message, Warning: true})
		}
	}
}
