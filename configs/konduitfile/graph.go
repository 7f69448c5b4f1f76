package konduitfile

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/configs/konduitfile/internal/steps"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// maxGraphSteps is the compiler's limit less the last step. It is checked here first, since a hint looks at every name.
const maxGraphSteps = 2000 - 1

// graphReader reads the steps of a graph pipeline. A SWITCH gives the number of a branch, each SWITCH_OUTPUT has a
// condition on that, and a step is skipped along with what it reads. ANY is a wire with several sources.
type graphReader struct {
	*reader
	*graphBuilder
	names     []string       // of the steps, as the file has them
	nodeIndex map[string]int // by those names
}

// readGraph reads a pipeline whose steps are a mapping by name.
func (r *reader) readGraph(g *graphBuilder, mapping, outputStep *document.Node) {
	if len(mapping.Items) > maxGraphSteps {
		r.faultf(mapping, "the pipeline has %d steps, and the limit is %d", len(mapping.Items), maxGraphSteps)
		g.answerWith(requestName, g.At)
		return
	}
	b := graphReader{reader: r, graphBuilder: g, nodeIndex: map[string]int{}}
	inputs := make([]*document.Node, len(mapping.Items))
	for i, n := range mapping.Items {
		inputs[i] = b.declare(n)
	}
	for i, input := range inputs {
		if node := &g.Nodes[i]; input == nil || !b.wire(node, input) {
			node.Config = nil // or the compiler would report that it is not wired
		}
	}

	source := requestName
	at := g.At
	if len(g.Nodes) > 0 { // the last step stands in after a fault, so that the steps do not look unused
		source = recordOf(g.Nodes[len(g.Nodes)-1].Name)
	}
	if outputStep == nil {
		r.faultf(mapping, "pipeline: key \"outputStep\" is missing: a graph needs the name of the step that answers")
	} else if sources := b.sources(outputStep, "outputStep: ", 1); sources != nil {
		source = b.sourceRef(sources[0])
		at = r.at(outputStep)
	}
	g.endWith(source, at)
}

// declare adds a step's node, and returns its @input.
func (b *graphReader) declare(n *document.Node) (input *document.Node) {
	node := dag.Node{Name: b.newName(n.Key), At: b.at(n)}
	where := fmt.Sprintf("step %q: ", node.Name)
	if n.Key == requestName {
		b.faultf(n, "%sthat is the name of the request: choose another", where)
	}
	if b.Expect(n, where, document.Mapping) {
		input = removeKey(n, "@input")
		if input == nil {
			b.faultf(n, "%skey \"@input\" is missing: name a step, or input for the request", where)
		}
		if step, known := b.takeType(n, where, slices.Concat(b.table, flowSteps)); known {
			b.configure(&node, n, step.Kind)
		}
	}
	b.nodeIndex[n.Key] = len(b.Nodes)
	b.names = append(b.names, n.Key)
	b.Nodes = append(b.Nodes, node)
	return input
}

// sources returns the nodes that a key names, with nil for the request. It returns none after a fault.
func (b *graphReader) sources(n *document.Node, where string, maxCount int) (nodes []*dag.Node) {
	var names []string
	if !b.DecodeValue(n, where, &names) {
		return nil
	}
	if len(names) == 0 || len(names) > maxCount {
		b.faultf(n, "%s%d steps are named: MERGE and ANY take several, and all else takes one", where, len(names))
		return nil
	}
	for _, name := range names {
		if name == requestName {
			nodes = append(nodes, nil)
			continue
		}
		index, known := b.nodeIndex[name]
		if !known {
			b.faultf(n, "%s%s", where, suggest.Unknown("step", name, append([]string{requestName}, b.names...)))
			return nil
		}
		nodes = append(nodes, &b.Nodes[index])
	}
	return nodes
}

// sourceRef returns the name by which a wire refers to the record of one of sources.
func (b *graphReader) sourceRef(source *dag.Node) string {
	if source == nil {
		return requestName
	}
	return recordOf(source.Name)
}

// wire connects a node to the steps that its @input names, and reports whether it could. A node whose Kind is empty
// has an unknown @type, which has been reported, so it may read anything.
func (b *graphReader) wire(node *dag.Node, input *document.Node) bool {
	where := fmt.Sprintf("step %q: @input: ", node.Name)
	maxSources := 1
	if node.Kind == mergeStep.Name || node.Kind == anyStep.Name || node.Kind == "" {
		maxSources = maxGraphSteps
	}
	sources := b.sources(input, where, maxSources)
	if sources == nil {
		return false
	}

	mayReadSwitch := node.Kind == branchStep.Name || node.Kind == ""
	wire := dag.Wire{Name: steps.Port, At: b.at(input)}
	for _, source := range sources {
		wire.From = append(wire.From, b.sourceRef(source))
		if source != nil && source.Kind == switchStep.Name && !mayReadSwitch {
			b.faultf(input, "%s%q is a SWITCH, which only a SWITCH_OUTPUT can read", where, source.Name)
		}
	}
	if node.Kind == mergeStep.Name { // a MERGE has a port for each source
		for i, from := range wire.From {
			node.Wires = append(node.Wires, dag.Wire{Name: strconv.Itoa(i + 1), From: []string{from}, At: wire.At})
		}
		return true
	}
	if node.Kind == branchStep.Name {
		b.setCondition(node, sources[0], input)
	}
	node.Wires = []dag.Wire{wire}
	return true
}

// setCondition gives a SWITCH_OUTPUT its condition.
func (b *graphReader) setCondition(node, source *dag.Node, input *document.Node) {
	mayBeSwitch := source != nil && (source.Kind == switchStep.Name || source.Kind == "")
	if !mayBeSwitch {
		b.faultf(input, "step %q: @input: a SWITCH_OUTPUT must read a SWITCH", node.Name)
		return
	}
	branch, branchOK := node.Config.(*branchConfig)
	fork, forkOK := source.Config.(*switchConfig)
	if !branchOK || !forkOK { // a fault in their keys has been reported
		return
	}
	if branch.OutputNum >= fork.Fn.NumOutputs {
		b.faults.Addf(node.Keys["outputNum"],
			"step %q: outputNum: %q has the outputs 0 to %d", node.Name, source.Name, fork.Fn.NumOutputs-1)
	}
	node.When = fmt.Sprintf("$env[%q] == %d", source.Name+"."+branchPort, branch.OutputNum)
}
