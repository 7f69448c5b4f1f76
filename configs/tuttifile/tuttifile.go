// Package tuttifile reads tutti's own config format into graphs.
package tuttifile

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/cache"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
	"github.com/tutti-gateway/tutti/tensor"
)

const version = 1

// MaxBytes bounds a config's file, in this format or Konduit's.
const MaxBytes = 8 << 20

// File is the content of a tutti file.
type File struct {
	Graphs   []dag.Graph
	Sections []dag.SectionConfig
	// Default names the ensemble that answers when none is asked for. It is empty if that is unclear.
	Default   string
	DefaultAt dag.Position
	// Repository is that key, if there is one. Whoever reads it must also check Default.
	Repository *document.Node
}

// Compile reads and compiles a file that has no repository. The set is nil if any fault is not a warning.
func Compile(ctx context.Context, name string, data []byte, kinds []dag.Kind, options dag.Options) (_ *dag.Set, main string, _ dag.Faults) {
	file, faults := Parse(name, data, kinds)
	if file.Repository != nil {
		faults.Addf(dag.Position{File: name, Line: file.Repository.Line}, "a repository cannot be read here")
	}
	set, faults := file.Compile(ctx, options, faults)
	return set, file.Default, faults
}

// Compile adds the faults of the graphs to those of reading them. The set is nil if any is not a warning.
func (f File) Compile(ctx context.Context, options dag.Options, faults dag.Faults) (*dag.Set, dag.Faults) {
	options.Sections = f.Sections
	set, more := dag.Compile(ctx, f.Graphs, options)
	faults = append(faults, more...)
	if set != nil && faults.Err() != nil {
		_ = set.Close() // nothing is open, and the faults are what matters
		set = nil
	}
	seen := map[dag.Fault]bool{} // a model may be checked once for each version, or each ensemble that has it
	return set, slices.DeleteFunc(faults, func(fault dag.Fault) bool {
		repeated := seen[fault]
		seen[fault] = true
		return repeated
	})
}

// Parse reads a file's text, as JSON if its name ends in .json and otherwise as YAML.
// After a fault, it returns as much as it could read, so that the rest can be checked too.
func Parse(name string, data []byte, kinds []dag.Kind) (File, dag.Faults) {
	r := &reader{name: name, kinds: kinds}
	r.Report = func(line int, message string) { r.faults.Addf(dag.Position{File: name, Line: line}, "%s", message) }
	var file File
	switch root := r.Parse(data, strings.EqualFold(filepath.Ext(name), ".json")); {
	case root == nil:
	case root.Kind == document.Null:
		r.Report(1, "the file is empty: a config has the keys version and ensembles")
	default:
		file = r.file(root)
	}
	return file, r.faults
}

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

// items returns those of a list or a mapping, which may be missing.
func (r *reader) items(n *document.Node, where string, kind document.Kind) []*document.Node {
	if n == nil || !r.Expect(n, where, kind) {
		return nil
	}
	return n.Items
}

func (r *reader) file(root *document.Node) (file File) {
	keys := struct {
		Version    int            `key:"version,required"`
		Default    string         `key:"default"`
		Ensembles  *document.Node `key:"ensembles"`
		Repository *document.Node `key:"repository"`
	}{Version: version}
	file.Sections = r.sections(root)
	var others []document.Field
	for _, shared := range file.Sections {
		others = append(others, document.Field{Key: shared.Kind})
	}
	if r.DecodeBeside(root, "", &keys, others) && keys.Version != version {
		r.faultf(root.Get("version"), "version %d is not known: this tutti reads version %d", keys.Version, version)
	}
	var names []string
	for _, ensemble := range r.items(keys.Ensembles, "ensembles: ", document.Mapping) {
		names = append(names, ensemble.Key)
		file.Graphs = append(file.Graphs, r.ensemble(ensemble))
	}
	file.Default = keys.Default
	file.Repository = keys.Repository
	switch {
	case file.Repository != nil && keys.Default != "":
		file.DefaultAt = r.at(root.Get("default"))
	case file.Repository != nil && len(names) == 0:
	case len(names) == 0 && len(r.faults) == 0 && !slices.ContainsFunc(file.Sections, func(s dag.SectionConfig) bool { return s.Keys != nil }):
		r.faultf(root, "there are no ensembles")
	case keys.Default == "" && len(names) == 1:
		file.Default = names[0]
	case keys.Default != "" && !slices.Contains(names, keys.Default):
		r.faultf(root.Get("default"), "default: %s", suggest.Unknown("ensemble", keys.Default, names))
	}
	return file
}

// sections decodes and removes the top-level keys that belong to kinds, and that of the cache.
func (r *reader) sections(root *document.Node) (sections []dag.SectionConfig) {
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

func (r *reader) positions(mapping *document.Node) map[string]dag.Position {
	keys := map[string]dag.Position{}
	for _, item := range mapping.Items {
		keys[item.Key] = r.at(item)
	}
	return keys
}

func (r *reader) ensemble(n *document.Node) dag.Graph {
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
		g.Inputs = append(g.Inputs, r.input(input))
	}
	for _, step := range r.items(keys.Steps, where+"steps: ", document.List) {
		if r.Expect(step, where+"steps: ", document.Mapping) {
			g.Nodes = append(g.Nodes, r.step(step))
		}
	}
	g.Outputs = r.wires(keys.Outputs, where+"outputs: ")
	return g
}

func (r *reader) input(n *document.Node) dag.Input {
	var keys struct {
		Type     string         `key:"type,required"`
		Optional bool           `key:"optional"`
		Default  *document.Node `key:"default"`
	}
	in := dag.Input{Name: n.Key, At: r.at(n), Type: tensor.AnyShape(tensor.Any)}
	where := fmt.Sprintf("input %q: ", n.Key)
	if n.Kind == document.Mapping && !r.Decode(n, where, &keys) || n.Kind != document.Mapping && !r.DecodeValue(n, where, &keys.Type) {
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

func (r *reader) wires(n *document.Node, where string) (wires []dag.Wire) {
	for _, item := range r.items(n, where, document.Mapping) {
		wire := dag.Wire{Name: item.Key, At: r.at(item)}
		if r.DecodeValue(item, where+item.Key+": ", &wire.From) {
			wires = append(wires, wire)
		}
	}
	return wires
}
