package konduitfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/configs/konduitfile/internal/steps"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

const (
	// requestName is what a graph calls the record that the caller sent.
	requestName = "input"
	// loopedName names the pipeline behind an @AsyncTrigger.
	loopedName = "looped-pipeline"
)

// unsupportedTypes are steps of Konduit that its config command does not offer, and that tutti lacks.
var unsupportedTypes = []string{
	"IMAGE_RESIZE", "IMAGE_CROP", "GRAY_SCALE", "PERSPECTIVE_TRANSFORM", "RELATIVE_TO_ABSOLUTE", "DRAW_POINTS", "DRAW_HEATMAP",
	"DRAW_FACE_KEY_POINTS", "YOLO_BBOX", "BOUNDING_BOX_FILTER", "BOUNDING_BOX_TO_POINT", "REGRESSION_OUTPUT", "TENSORRT", "TVM",
	"SAMEDIFF_TRAINING", "DOCUMENTPARSER",
}

// readPipeline returns the graph of a pipeline, and that of its @AsyncTrigger if it has one.
func (r *reader) readPipeline(n *document.Node) []dag.Graph {
	var keys struct {
		ID         string         `key:"id"`
		Steps      *document.Node `key:"steps,required"`
		OutputStep *document.Node `key:"outputStep"`
		Trigger    *document.Node `key:"@AsyncTrigger"`
	}
	r.decode(n, "pipeline: ", &keys)
	g := r.newGraph(n)
	switch {
	case keys.Steps == nil:
		return nil
	case keys.Steps.Kind == document.Mapping:
		r.readGraph(g, keys.Steps, keys.OutputStep)
	case r.Expect(keys.Steps, "steps: ", document.List):
		if keys.OutputStep != nil {
			r.warnf(keys.OutputStep, "pipeline: outputStep has no effect: a list of steps answers with its last")
		}
		g.endWith(r.readSequence(g, keys.Steps.Items, r.table), g.At)
	default:
		return nil
	}

	if keys.Trigger == nil {
		return []dag.Graph{g.Graph}
	}
	g.Name = loopedName
	g.Hidden = true
	outer := r.newGraph(keys.Trigger)
	outer.answerWith(r.readSequence(outer, []*document.Node{keys.Trigger}, steps.Triggers(loopedName)), outer.At)
	return []dag.Graph{g.Graph, outer.Graph}
}

// graphBuilder is a graph that is being built.
type graphBuilder struct {
	dag.Graph
	// uses counts how often each name of a step has been asked for.
	uses map[string]int
}

func (r *reader) newGraph(n *document.Node) *graphBuilder {
	in := []dag.Input{{Name: requestName, At: r.at(n), Type: record.TensorType}}
	return &graphBuilder{
		Graph: dag.Graph{Name: Ensemble, At: r.at(n), Inputs: in, AllowUnderscore: true},
		uses:  map[string]int{},
	}
}

// newName returns a name that a step may have, and that no other has.
func (g *graphBuilder) newName(name string) string {
	name = strings.ReplaceAll(name, ".", "_")
	g.uses[name]++
	if g.uses[name] > 1 {
		return g.newName(fmt.Sprint(name, "_", g.uses[name]))
	}
	return name
}

// answerWith wires the graph's one output.
func (g *graphBuilder) answerWith(source string, at dag.Position) {
	g.Outputs = []dag.Wire{{Name: "output", From: []string{source}, At: at}}
}

// recordOf returns the name by which a wire refers to the record that a step gives.
func recordOf(step string) string { return step + "." + steps.Port }

// readSequence adds a list of steps, each reading the one before, and returns the recordOf the last.
func (r *reader) readSequence(g *graphBuilder, items []*document.Node, table []steps.Step) string {
	source := requestName
	for i, n := range items {
		if !r.Expect(n, "steps: ", document.Mapping) {
			continue
		}
		step, known := r.takeType(n, fmt.Sprintf("step %d: ", i+1), table)
		wire := dag.Wire{Name: steps.Port, From: []string{source}, At: r.at(n)}
		node := dag.Node{Name: fmt.Sprint(i + 1), At: r.at(n), Wires: []dag.Wire{wire}}
		if known {
			node.Name = g.newName(step.Name)
			r.configure(&node, n, step.Kind)
		}
		g.Nodes = append(g.Nodes, node)
		source = recordOf(node.Name)
	}
	return source
}

// takeType removes @type from a mapping, and returns the step that it names. It reports false after a fault.
func (r *reader) takeType(n *document.Node, where string, table []steps.Step) (steps.Step, bool) {
	var name string
	key := removeKey(n, "@type")
	if key == nil {
		r.faultf(n, "%skey \"@type\" is missing", where)
		return steps.Step{}, false
	}
	if !r.DecodeValue(key, where+"@type: ", &name) {
		return steps.Step{}, false
	}
	var types []string
	for _, step := range table {
		if step.Type == name {
			return step, true
		}
		types = append(types, step.Type)
	}
	if step, ok := steps.Named(table, name); ok { // DL4J for DEEPLEARNING4J
		r.faultf(key, "%sunknown @type %q: did you mean %q?", where, name, step.Type)
	} else if slices.Contains(unsupportedTypes, name) {
		r.faultf(key, "%stutti does not have Konduit's step %s: a PYTHON step can stand in for it", where, name)
	} else {
		r.faultf(key, "%s%s", where, suggest.Unknown("@type", name, types))
	}
	return steps.Step{}, false
}

// configure decodes the keys that are left in a step's mapping.
func (r *reader) configure(node *dag.Node, n *document.Node, kind dag.Kind) {
	node.Kind = kind.Name
	node.Keys = map[string]dag.Position{}
	if config := kind.New(); r.decode(n, fmt.Sprintf("step %q: ", node.Name), config) {
		node.Config = config
		for _, idle := range steps.IdleKeys(config) {
			key := nearest(n, idle.Path...)
			r.warnf(key, "step %q: %s has no effect: %s", node.Name, key.Key, idle.Why)
		}
	}
	for _, item := range n.Items {
		node.Keys[item.Key] = r.at(item)
	}
}
