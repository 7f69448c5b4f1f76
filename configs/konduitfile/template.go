package konduitfile

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/configs/konduitfile/internal/steps"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// Template says what `konduit config` is asked for.
type Template struct {
	// Pipeline is names of steps with commas between them, or the terms of a graph, such as a=onnx(input).
	Pipeline string
	// Protocol is http, grpc, mqtt or kafka, in any letter case.
	Protocol       string
	YAML, Minified bool
}

// OnlyKonduits reports whether the pipeline is a graph, or names a step of Konduit's that is not among the kinds.
func (t Template) OnlyKonduits(kinds []dag.Kind) bool {
	table := steps.Table(kinds)
	return t.isGraph() || slices.ContainsFunc(splitList(t.Pipeline), func(name string) bool {
		_, known := steps.Named(table, name)
		return known && !slices.ContainsFunc(kinds, func(kind dag.Kind) bool { return kind.Name == name })
	})
}

func (t Template) isGraph() bool { return strings.Contains(t.Pipeline, "=") }

// Text returns the config, laid out as Konduit does it.
func (t Template) Text(kinds []dag.Kind) ([]byte, error) {
	server := defaultServer()
	protocols := []string{"http", "grpc", "mqtt", "kafka"}
	server.Protocol = strings.ToUpper(t.Protocol)
	if !slices.Contains(protocols, strings.ToLower(t.Protocol)) {
		return nil, errors.New(suggest.Unknown("protocol", t.Protocol, protocols))
	}

	w := templateWriter{yaml: t.YAML, table: steps.Table(kinds)}
	write := w.sequence
	if t.isGraph() {
		write = w.graph
	}
	pipeline, err := write(t.Pipeline)
	if err != nil {
		return nil, err
	}

	root := w.structNode("", &server)
	root.Items = append(root.Items, pipeline)
	switch {
	case t.YAML:
		return appendYAML([]byte("---\n"), root, ""), nil
	case t.Minified:
		return append(root.JSON(), '\n'), nil
	}
	return append(appendJSON(nil, root, ""), '\n'), nil
}

// templateWriter builds the nodes of a new config. Konduit spells keys in snake_case in YAML.
type templateWriter struct {
	yaml  bool
	table []steps.Step
}

func mapping(key string, items ...*document.Node) *document.Node {
	return &document.Node{Kind: document.Mapping, Key: key, Items: items}
}

// structNode returns a mapping with the fields of a tagged struct, but for its empty strings.
func (w templateWriter) structNode(key string, target any) *document.Node {
	n := mapping(key)
	for _, field := range document.Fields(target) {
		if w.yaml {
			field.Key = snakeCase(field.Key)
		}
		if field.Value.Kind() == reflect.Struct {
			n.Items = append(n.Items, w.structNode(field.Key, field.Value.Addr().Interface()))
		} else if value := field.Value.Interface(); value != "" {
			n.Items = append(n.Items, document.Literal(field.Key, value))
		}
	}
	return n
}

// splitList cuts a text at its commas, and trims the parts.
func splitList(text string) []string {
	items := strings.Split(text, ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return items
}

// sequence returns the pipeline for names of steps with commas between them.
func (w templateWriter) sequence(names string) (*document.Node, error) {
	list := &document.Node{Kind: document.List, Key: "steps"}
	for _, name := range splitList(names) {
		step, err := w.step(name)
		if err != nil {
			return nil, err
		}
		list.Items = append(list.Items, step)
	}
	return mapping("pipeline", list), nil
}

// step returns the mapping of a step, with some keys after its @type.
func (w templateWriter) step(name string, first ...*document.Node) (*document.Node, error) {
	step, known := steps.Named(w.table, name)
	if !known {
		var names []string
		for _, step := range w.table {
			names = append(names, step.Name)
		}
		return nil, errors.New(suggest.Unknown("Konduit step", name, names))
	}
	reader := document.Reader{Report: func(_ int, message string) { panic("konduit: bug in a template: " + message) }}
	fields := reader.Parse([]byte(step.Template), true).Items
	for _, field := range fields {
		if w.yaml && step.Snake {
			field.Key = snakeCase(field.Key)
		}
	}
	return mapping("", slices.Concat([]*document.Node{document.Literal("@type", step.Type)}, first, fields)...), nil
}
