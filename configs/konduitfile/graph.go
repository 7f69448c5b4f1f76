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
	*graph
	// written has the steps' names as the file has them, and places the index of each among the nodes.
	written []string
	places  map[string]int
}

func (r *reader) graph(g *graph, mapping, outputStep *document.Node) {
	if len(mapping.Items) > maxGraphSteps {
		r.faultf(mapping, "the pipeline has %d steps, and the limit is %d", len(mapping.Items), maxGraphSteps)
		g.answerWith(request, g.At)
		return
	}
	b := graphReader{reader: r, graph: g, places: map[string]int{}}
	inputs := make([]*document.Node, len(mapping.Items))
	for i, n := range mapping.Items {
		inputs[i] = b.declare(n)
	}
	for i, input := range inputs {
		if node := &g.Nodes[i]; input == nil || !b.wire(node, input) {
			node.Config = nil // or the compiler would report that it is not wired
		}
	}
	source := request
	at := g.At
	if len(g.Nodes) > 0 { // which stands in after a fault, so that the steps do not look unused
		source = recordOf(g.Nodes[len(g.Nodes)-1].Name)
	}
	if outputStep == nil {
		r.faultf(mapping, "pipeline: key \"outputStep\" is missing: a graph needs the name of the step that answers")
	} else if sources := b.sources(outputStep, "outputStep: ", 1, 1); sources != nil {
		source = b.tensor(sources[0])
		at = r.at(outputStep)
	}
	g.endWith(source, at)
}

// declare adds a step's node, and returns its @input.
func (b *graphReader) declare(n *document.Node) (input *document.Node) {
	node := dag.Node{Name: b.newName(n.Key), At: b.at(n)}
	where := fmt.Sprintf("step %q: ", node.Name)
	if n.Key == request {
		b.faultf(n, "%sthat is the name of the request: choose another", where)
	}
	if b.Expect(n, where, document.Mapping) {
		input = take(n, "@input")
		if input == nil {
			b.faultf(n, "%skey \"@input\" is missing: name a step, or input for the request", where)
		}
		if step, known := b.typeOf(n, where, slices.Concat(b.table, flowSteps)); known {
			b.configure(&node, n, step.Kind)
		}
	}
	b.places[n.Key] = len(b.Nodes)
	b.written = append(b.written, n.Key)
	b.Nodes = append(b.Nodes, node)
	return input
}

// sources returns the nodes that a key names, with nil for the request. It returns none after a fault.
func (b *graphReader) sources(n *document.Node, where string, least, most int) (nodes []*dag.Node) {
	var names []string
	if !b.DecodeValue(n, where, &names) {
		return nil
	}
	if len(names) < least || len(names) > most {
		b.faultf(n, "%s%d steps are named: MERGE and ANY take several, and all else takes one", where, len(names))
		return nil
	}
	for _, name := range names {
		if place, known := b.places[name]; name == request {
			nodes = append(nodes, nil)
		} else if known {
			nodes = append(nodes, &b.Nodes[place])
		} else {
			b.faultf(n, "%s%s", where, suggest.Unknown("step", name, append([]string{request}, b.written...)))
			return nil
		}
	}
	return nodes
}

func (b *graphReader) tensor(source *dag.Node) string {
	if source == nil {
		return request
	}
	return recordOf(source.Name)
}

func (b *graphReader) wire(node *dag.Node, input *document.Node) bool {
	where := fmt.Sprintf("step %q: @input: ", node.Name)
	most := 1
	if node.Kind == mergeStep.Name || node.Kind == anyStep.Name || node.Kind == "" {
		most = maxGraphSteps
	}
	sources := b.sources(input, where, 1, most)
	wire := dag.Wire{Name: steps.Port, At: b.at(input)}
	for _, source := range sources {
		wire.From = append(wire.From, b.tensor(source))
		if source != nil && source.Kind == switchStep.Name && node.Kind != branchStep.Name && node.Kind != "" {
			b.faultf(input, "%s%q is a SWITCH, which only a SWITCH_OUTPUT can read", where, source.Name)
		}
	}
	switch {
	case sources == nil:
		return false
	case node.Kind == mergeStep.Name:
		for i, from := range wire.From {
			node.Wires = append(node.Wires, dag.Wire{Name: strconv.Itoa(i + 1), From: []string{from}, At: wire.At})
		}
	case node.Kind == branchStep.Name:
		b.choose(node, sources[0], input)
		fallthrough
	default:
		node.Wires = []dag.Wire{wire}
	}
	return true
}

// choose gives a SWITCH_OUTPUT its condition.
func (b *graphReader) choose(node, source *dag.Node, input *document.Node) {
	if source == nil || source.Kind != switchStep.Name && source.Kind != "" {
		b.faultf(input, "step %q: @input: a SWITCH_OUTPUT must read a SWITCH", node.Name)
		return
	}
	branch, isSound := node.Config.(*branchConfig)
	fork, isSoundToo := source.Config.(*switchConfig)
	if !isSound || !isSoundToo {
		return
	}
	if branch.OutputNum >= fork.Fn.NumOutputs {
		b.faults.Addf(node.Keys["outputNum"], "step %q: outputNum: %q has the outputs 0 to %d", node.Name, source.Name, fork.Fn.NumOutputs-1)
	}
	node.When = fmt.Sprintf("$env[%q] == %d", source.Name+"."+branchPort, branch.OutputNum)
}
