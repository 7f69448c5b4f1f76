package repository

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// overlayReader reads the key repository of a tutti file.
type overlayReader struct {
	document.Reader
	file  string
	kinds []dag.Kind
}

// Overlay fills in what the key repository of a tutti file says, and reports whether that names a folder.
// Its faults go to the list, some of them only when the repository is read.
func (o *Options) Overlay(file string, n *document.Node, faults *dag.Faults) bool {
	const where = "repository: "
	r := &overlayReader{file: file, kinds: o.Kinds}
	r.Report = func(line int, message string) { faults.Addf(dag.Position{File: file, Line: line}, "%s", message) }
	keys := struct {
		Path   string         `key:"path,required"`
		Models *document.Node `key:"models"`
		Others *document.Node `key:"others"`
		Python worker.Options `key:"python"`
	}{Python: o.Python}
	if n.Kind == document.String { // the path alone
		path := &document.Node{Kind: n.Kind, Line: n.Line, Key: "path", Text: n.Text, Broken: n.Broken}
		n = &document.Node{Kind: document.Mapping, Line: n.Line, Items: []*document.Node{path}}
	}
	if r.Decode(n, where, &keys) && keys.Path == "" {
		r.Report(n.Line, where+"path is empty")
	}

	o.Dir = keys.Path
	o.Python = keys.Python
	if !filepath.IsAbs(keys.Path) && !s3.IsRef(keys.Path) {
		o.Dir = filepath.Join(filepath.Dir(file), keys.Path)
	}
	if keys.Models != nil && r.Expect(keys.Models, where+"models: ", document.Mapping) {
		for _, model := range keys.Models.Items {
			o.bindings = append(o.bindings, r.binding(model, fmt.Sprintf("model %q: ", model.Key)))
		}
	}
	if keys.Others != nil {
		o.others = r.binding(keys.Others, where+"others: ")
	}
	return keys.Path != ""
}

// binding reads the keys that every binding has. The kind's own are decoded later, since the model's config gives
// some of them defaults.
func (r *overlayReader) binding(n *document.Node, where string) *binding {
	var keys struct {
		Kind    string          `key:"kind,required"`
		Inputs  dag.Map[string] `key:"inputs"`
		Outputs dag.Map[string] `key:"outputs"`
		Rows    *bool           `key:"rows"`
		Timeout time.Duration   `key:"timeout"`
		Pure    *bool           `key:"pure"`
		Cache   bool            `key:"cache"`
	}
	fields := document.Fields(&keys)
	common, own := n.Split(fields)
	positions := map[string]dag.Position{}
	for _, item := range n.Items {
		positions[item.Key] = dag.Position{File: r.file, Line: item.Line}
	}

	commonOK := r.Decode(common, where, &keys)
	kind, kindErr := dag.KindNamed(r.kinds, keys.Kind)
	if kindErr != nil && commonOK {
		r.Report(n.Get("kind").Line, where+kindErr.Error())
	}
	at := dag.Position{File: r.file, Line: n.Line}
	return &binding{
		model:   n.Key,
		Node:    dag.Node{Kind: keys.Kind, At: at, Keys: positions, Timeout: keys.Timeout, Pure: keys.Pure, Cache: keys.Cache},
		inputs:  keys.Inputs,
		outputs: keys.Outputs,
		rows:    keys.Rows,
		own:     own,
		decode: func(own *document.Node) dag.Config {
			if kindErr != nil {
				return nil
			}
			if config := kind.New(); r.DecodeBeside(own, where, config, fields) && commonOK {
				return config
			}
			return nil
		},
	}
}
