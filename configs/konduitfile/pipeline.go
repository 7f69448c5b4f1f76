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
	// request is what a graph calls the record that the caller sent.
	request = "input"
	// looped names the pipeline behind an @AsyncTrigger.
	looped = "looped-pipeline"
)

// otherTypes are steps of Konduit that its config command does not offer, and that tutti lacks.
var otherTypes = []string{
	"IMAGE_RESIZE", "IMAGE_CROP", "GRAY_SCALE", "PERSPECTIVE_TRANSFORM", "RELATIVE_TO_ABSOLUTE", "DRAW_POINTS", "DRAW_HEATMAP",
	"DRAW_FACE_KEY_POINTS", "YOLO_BBOX", "BOUNDING_BOX_FILTER", "BOUNDING_BOX_TO_POINT", "REGRESSION_OUTPUT", "TENSORRT", "TVM",
	"SAMEDIFF_TRAINING", "DOCUMENTPARSER",
}

func (r *reader) pipeline(n *document.Node) []dag.Graph {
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
		r.graph(g, keys.Steps, keys.OutputStep)
	case r.Expect(keys.Steps, "steps: ", document.List):
		if keys.OutputStep != nil {
			r.warnf(keys.OutputStep, "pipeline: outputStep has no effect: a list of steps answers with its last")
		}
		g.endWith(r.sequence(g, keys.Steps.Items, r.table), g.At)
	default:
		return nil
	}
	if keys.Trigger == nil {
		return []dag.Graph{g.Graph}
	}
	g.Name = looped
	g.Hidden = true
	outer := r.newGraph(keys.Trigger)
	outer.answerWith(r.sequence(outer, []*document.Node{keys.Trigger}, steps.Triggers(looped)), outer.At)
	return []dag.Graph{g.Graph, outer.Graph}
}

// graph is one that is being built.
type graph struct {
	dag.Graph
	// uses counts how often each name of a step has been asked for.
	uses map[string]int
}

func (r *reader) newGraph(n *document.Node) *graph {
	in := []dag.Input{{Name: request, At: r.at(n), Type: record.TensorType}}
	return &graph{dag.Graph{Name: Ensemble, At: r.at(n), Inputs: in, AllowUnderscore: true}, map[string]int{}}
}

// newName returns a name that a step may have, and that no other has.
func (g *graph) newName(wish string) string {
	wish = strings.ReplaceAll(wish, ".", "_")
	g.uses[wish]++
	if g.uses[wish] > 1 {
		return g.newName(fmt.Sprint(wish, "_", g.uses[wish]))
	}
	return wish
}

func (g *graph) answerWith(source string, at dag.Position) {
	g.Outputs = []dag.Wire{{Name: "output", From: []string{source}, At: at}}
}

func recordOf(step string) string { return step + "." + steps.Port }

// sequence returns the tensor of the last step.
func (r *reader) sequence(g *graph, items []*document.Node, table []steps.Step) string {
	source := request
	for i, n := range items {
		if !r.Expect(n, "steps: ", document.Mapping) {
			continue
		}
		step, known := r.typeOf(n, fmt.Sprintf("step %d: ", i+1), table)
		node := dag.Node{Name: fmt.Sprint(i + 1), At: r.at(n), Wires: []dag.Wire{{Name: steps.Port, From: []string{source}, At: r.at(n)}}}
		if known {
			node.Name = g.newName(step.Name)
			r.configure(&node, n, step.Kind)
		}
		g.Nodes = append(g.Nodes, node)
		source = recordOf(node.Name)
	}
	return source
}

// typeOf takes @type out of a mapping.
func (r *reader) typeOf(n *document.Node, where string, table []steps.Step) (steps.Step, bool) {
	var name string
	key := take(n, "@type")
	if key == nil {
		r.faultf(n, "%skey \"@type\" is missing", where)
	}
	if key == nil || !r.DecodeValue(key, where+"@type: ", &name) {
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
	} else if slices.Contains(otherTypes, name) {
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
