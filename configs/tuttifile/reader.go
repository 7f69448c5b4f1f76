package tuttifile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/cache"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
	"github.com/tutti-gateway/tutti/tensor"
)

// reader turns the nodes of a parsed file into graphs, and collects the faults that it finds.
// A parameter named where is the prefix of those faults.
type reader struct {
	document.Reader
	name   string
	kinds  []dag.Kind
	faults dag.Faults
}

func (r *reader) at(n *document.Node) dag.Position { return dag.Position{File: r.name, Line: n.Line} }

func (r *reader) faultf(n *document.Node, format string, args ...any) {
	r.faults.Addf(r.at(n), format, args...)
}

// items returns the items of a list or a mapping. n is nil if its key is missing.
func (r *reader) items(n *document.Node, where string, kind document.Kind) []*document.Node {
	if n == nil || !r.Expect(n, where, kind) {
		return nil
	}
	return n.Items
}

func (r *reader) readFile(root *document.Node) (file File) {
	keys := struct {
		Version    int            `key:"version,required"`
		Default    string         `key:"default"`
		Ensembles  *document.Node `key:"ensembles"`
		Repository *document.Node `key:"repository"`
	}{Version: version}
	file.Sections = r.readSections(root)
	var sectionKeys []document.Field
	for _, section := range file.Sections {
		sectionKeys = append(sectionKeys, document.Field{Key: section.Kind})
	}
	if r.DecodeBeside(root, "", &keys, sectionKeys) && keys.Version != version {
		r.faultf(root.Get("version"), "version %d is not known: this tutti reads version %d", keys.Version, version)
	}

	var names []string
	for _, ensemble := range r.items(keys.Ensembles, "ensembles: ", document.Mapping) {
		names = append(names, ensemble.Key)
		file.Graphs = append(file.Graphs, r.readEnsemble(ensemble))
	}
	file.Default = keys.Default
	file.Repository = keys.Repository

	hasSection := slices.ContainsFunc(file.Sections, func(s dag.SectionConfig) bool { return s.Keys != nil })
	isEmpty := len(names) == 0 && file.Repository == nil && !hasSection
	switch {
	case file.Repository != nil && keys.Default != "": // the default may be one of its models
		file.DefaultAt = r.at(root.Get("default"))
	case isEmpty && len(r.faults) == 0:
		r.faultf(root, "there are no ensembles")
	case keys.Default == "" && len(names) == 1:
		file.Default = names[0]
	case keys.Default != "" && !slices.Contains(names, keys.Default):
		r.faultf(root.Get("default"), "default: %s", suggest.Unknown("ensemble", keys.Default, names))
	}
	return file
}

// readSections decodes and removes the top-level keys that belong to kinds, and the key cache.
func (r *reader) readSections(root *document.Node) (sections []dag.SectionConfig) {
	caching := dag.Kind{Name: dag.CacheSection, Section: func() dag.Section { return cache.New() }}
	for _, kind := range append(slices.Clone(r.kinds), caching) {
		if kind.Section == nil {
			continue
		}
		shared := dag.SectionConfig{Section: kind.Section(), Kind: kind.Name, At: r.at(root)}
		if n := root.Get(kind.Name); n != nil {
			root.Items = slices.DeleteFunc(root.Items, func(item *document.Node) bool { return item == n })
			r.DecodeValue(n, kind.Name+": ", shared.Section)
			shared.At = r.at(n)
			shared.Keys = r.positions(n)
		}
		sections = append(sections, shared)
	}
	return sections
}

// positions returns where each key of a mapping is.
func (r *reader) positions(mapping *document.Node) map[string]dag.Position {
	keys := map[string]dag.Position{}
	for _, item := range mapping.Items {
		keys[item.Key] = r.at(item)
	}
	return keys
}

func (r *reader) readEnsemble(n *document.Node) dag.Graph {
	var keys struct {
		Inputs  *document.Node `key:"inputs"`
		Steps   *document.Node `key:"steps"`
		Outputs *document.Node `key:"outputs"`
		Expose  bool           `key:"expose"`
		Cache   bool           `key:"cache"`
	}
	where := fmt.Sprintf("ensemble %q: ", n.Key)
	if n.Key == "" || strings.Contains(n.Key, "/") {
		r.faultf(n, "%sits name is part of a URL, so it must not be empty or have a slash", where)
	}
	r.Decode(n, where, &keys)
	g := dag.Graph{Name: n.Key, At: r.at(n), Expose: keys.Expose, Cache: keys.Cache}
	for _, input := range r.items(keys.Inputs, where+"inputs: ", document.Mapping) {
		g.Inputs = append(g.Inputs, r.readInput(input))
	}
	for _, step := range r.items(keys.Steps, where+"steps: ", document.List) {
		if r.Expect(step, where+"steps: ", document.Mapping) {
			g.Nodes = append(g.Nodes, r.readStep(step))
		}
	}
	g.Outputs = r.readWires(keys.Outputs, where+"outputs: ")
	return g
}

func (r *reader) readInput(n *document.Node) dag.Input {
	var keys struct {
		Type     string         `key:"type,required"`
		Optional bool           `key:"optional"`
		Default  *document.Node `key:"default"`
	}
	in := dag.Input{Name: n.Key, At: r.at(n), Type: tensor.AnyShape(tensor.Any)}
	where := fmt.Sprintf("input %q: ", n.Key)
	var decoded bool
	if n.Kind == document.Mapping {
		decoded = r.Decode(n, where, &keys)
	} else { // the type alone
		decoded = r.DecodeValue(n, where, &keys.Type)
	}
	if !decoded {
		return in
	}
	parsed, err := tensor.ParseType(keys.Type)
	if err != nil {
		r.faultf(n, "%s%v", where, err)
		return in
	}
	in.Type = parsed
	in.Optional = keys.Optional
	if keys.Default != nil && !keys.Default.Broken {
		in.Default, err = tensorjson.ParseLiteral(keys.Default.JSON(), parsed)
		if err != nil {
			r.faultf(keys.Default, "%sdefault: %v", where, err)
		}
	}
	return in
}

func (r *reader) readWires(n *document.Node, where string) (wires []dag.Wire) {
	for _, item := range r.items(n, where, document.Mapping) {
		wire := dag.Wire{Name: item.Key, At: r.at(item)}
		if r.DecodeValue(item, where+item.Key+": ", &wire.From) {
			wires = append(wires, wire)
		}
	}
	return wires
}
