// Package konduitfile reads the configs of Konduit Serving into graphs, and writes templates of them.
//
// Start at Parse. pipeline.go and graph.go read a pipeline, whose steps are in internal/steps, and server.go reads the
// other keys. endpoint.go says how doors reach a pipeline. Template writes a new config.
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
	isBarePipeline := lookup(root, "steps") != nil && lookup(root, "pipeline") == nil
	if !isBarePipeline {
		keys := struct {
			*Server
			Pipeline *document.Node `key:"pipeline,required"`
		}{Server: &file.Server}
		r.decode(root, "", &keys)
		pipeline = keys.Pipeline
	}
	r.completeServer(&file.Server, root)
	if pipeline != nil && r.Expect(pipeline, "pipeline: ", document.Mapping) {
		file.Graphs = r.readPipeline(pipeline)
	}
	return file, r.faults
}

// reader reads one config, and collects its faults. A parameter named where is the prefix of those faults.
type reader struct {
	document.Reader
	name   string
	table  []steps.Step // the steps that a pipeline may have
	faults dag.Faults
}

// parse reads JSON or YAML. It goes by the content, since Konduit writes and reads either format under any name.
func (r *reader) parse(data []byte) *document.Node {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		if root := r.Parse(data, true); root != nil || strings.EqualFold(filepath.Ext(r.name), ".json") {
			return root
		}
		r.faults = nil
	}
	return r.Parse(data, false)
}

// isKonduit reports whether a config has a top-level key of Konduit's, and none of a tutti file's.
func isKonduit(root *document.Node) bool {
	has := func(key string) bool { return lookup(root, key) != nil }
	tuttiKeys := []string{"version", "ensembles", "repository"}
	konduitKeys := []string{"pipeline", "steps", "host", "port", "protocol", "pipelineSteps", "servingConfig", "serving"}
	return !slices.ContainsFunc(tuttiKeys, has) && slices.ContainsFunc(konduitKeys, has)
}

// legacySchemas are the formats of Konduit's early releases: a key that gives one away, and how a fault describes it.
var legacySchemas = []struct{ key, description string }{
	{"pipelineSteps", "pipelineSteps and servingConfig"},
	{"servingConfig", "pipelineSteps and servingConfig"},
	{"serving", "serving and steps"},
}

// refuseLegacy reports whether a config has one of the legacySchemas, and adds a fault if so.
func (r *reader) refuseLegacy(root *document.Node) bool {
	for _, schema := range legacySchemas {
		if n := lookup(root, schema.key); n != nil && lookup(root, "pipeline") == nil {
			r.faultf(n, "this is Konduit Serving's legacy schema with %s, which its later releases do not read either: "+
				"write a new file with tutti config --format konduit --pipeline STEP,STEP", schema.description)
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
