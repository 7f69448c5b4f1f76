// Package konduitfile reads the configs of Konduit Serving into graphs, and writes templates of them.
package konduitfile

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/configs/konduitfile/internal/steps"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// Ensemble is the name under which a pipeline is served.
const Ensemble = "pipeline"

// File is the content of a Konduit config.
type File struct {
	Server Server
	Graphs []dag.Graph
}

// Parse reads a config's text, and returns nil if it is not Konduit's. After a fault, it returns as much as it
// could read, so that the rest can be checked too.
func Parse(name string, data []byte, kinds []dag.Kind) (*File, dag.Faults) {
	r := &reader{name: name}
	r.Verbatim = true
	r.Report = func(line int, message string) { r.faults.Addf(dag.Position{File: name, Line: line}, "%s", message) }
	root := r.parse(data)
	if root == nil || !isKonduit(root) {
		return nil, nil
	}
	file := &File{Server: defaultServer()}
	if r.refuseLegacy(root) {
		return file, r.faults
	}
	r.table = steps.Table(kinds)
	pipeline := root
	if lookup(root, "steps") == nil || lookup(root, "pipeline") != nil {
		keys := struct {
			*Server
			Pipeline *document.Node `key:"pipeline,required"`
		}{Server: &file.Server}
		r.decode(root, "", &keys)
		pipeline = keys.Pipeline
	}
	r.completeServer(&file.Server, root)
	if pipeline != nil && r.Expect(pipeline, "pipeline: ", document.Mapping) {
		file.Graphs = r.pipeline(pipeline)
	}
	return file, r.faults
}

type reader struct {
	document.Reader
	name   string
	table  []steps.Step
	faults dag.Faults
}

// parse goes by the content, since Konduit writes and reads either format under any name.
func (r *reader) parse(data []byte) *document.Node {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		if root := r.Parse(data, true); root != nil || strings.EqualFold(filepath.Ext(r.name), ".json") {
			return root
		}
		r.faults = nil
	}
	return r.Parse(data, false)
}

func isKonduit(root *document.Node) bool {
	has := func(key string) bool { return lookup(root, key) != nil }
	return !slices.ContainsFunc([]string{"version", "ensembles", "repository"}, has) &&
		slices.ContainsFunc([]string{"pipeline", "steps", "host", "port", "protocol", "pipelineSteps", "servingConfig", "serving"}, has)
}

func (r *reader) refuseLegacy(root *document.Node) bool {
	for _, schema := range [][2]string{
		{"pipelineSteps", "pipelineSteps and servingConfig"}, {"servingConfig", "pipelineSteps and servingConfig"}, {"serving", "serving and steps"},
	} {
		if n := lookup(root, schema[0]); n != nil && lookup(root, "pipeline") == nil {
			r.faultf(n, "this is Konduit Serving's legacy schema with %s, which its later releases do not read either: "+
				"write a new file with tutti config --format konduit --pipeline STEP,STEP", schema[1])
			return true
		}
	}
	return false
}

func (r *reader) at(n *document.Node) dag.Position { return dag.Position{File: r.name, Line: n.Line} }

func (r *reader) faultf(n *document.Node, format string, args ...any) {
	r.faults.Addf(r.at(n), format, args...)
}

func (r *reader) warnf(n *document.Node, format string, args ...any) {
	r.faults = append(r.faults, dag.Fault{At: r.at(n), Message: fmt.Sprintf(format, args...), Warning: true})
}
