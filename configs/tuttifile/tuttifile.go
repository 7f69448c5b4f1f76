// Package tuttifile reads tutti's own config format into graphs. Start at Parse.
package tuttifile

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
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
	// Repository is the value of the key repository, or nil. Whoever reads it must also check Default.
	Repository *document.Node
}

// Compile reads and compiles a file that has no repository. The set is nil if any fault is not a warning.
func Compile(
	ctx context.Context, name string, data []byte, kinds []dag.Kind, options dag.Options,
) (set *dag.Set, defaultName string, faults dag.Faults) {
	file, faults := Parse(name, data, kinds)
	if file.Repository != nil {
		faults.Addf(dag.Position{File: name, Line: file.Repository.Line}, "a repository cannot be read here")
	}
	set, faults = file.Compile(ctx, options, faults)
	return set, file.Default, faults
}

// Compile compiles the file's graphs, and adds their faults to the given ones, without repeats.
// The set is nil if any fault is not a warning.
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
	root := r.Parse(data, strings.EqualFold(filepath.Ext(name), ".json"))
	if root == nil {
		return File{}, r.faults
	}
	if root.Kind == document.Null {
		r.Report(1, "the file is empty: a config has the keys version and ensembles")
		return File{}, r.faults
	}
	file := r.readFile(root)
	return file, r.faults
}
