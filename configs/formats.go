package configs

import (
	"context"
	"reflect"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
)

// A reader reads the text of a config in one format, and returns nil if the text is in another.
// A reader may note in the config what the format's own doors need.
type reader func(c *Config, ctx context.Context, finder *files.Finder) (*reading, error)

// readers are tried in order. The last takes any text.
var readers = []reader{
	(*Config).readKonduit,
	(*Config).readTutti,
}

// reading is what a reader makes of a config.
type reading struct {
	file   tuttifile.File
	faults dag.Faults
	// files finds the files that steps name.
	files dag.Files
	// directory is nil unless plans have versions.
	directory dag.Directory
	// endpoints, if not nil, is called with the compiled set, and may add warnings. A plan for which it returns no
	// endpoint gets that of a plain ensemble.
	endpoints func(*dag.Set) ([]*endpoint.Endpoint, dag.Faults)
}

// readAnyFormat returns the reading of the first reader that takes the config's text.
func (c *Config) readAnyFormat(ctx context.Context, finder *files.Finder) (found *reading, err error) {
	for _, read := range readers {
		found, err = read(c, ctx, finder)
		if found != nil || err != nil {
			break
		}
	}
	return found, err
}

// readTutti reads a tutti file, with the Triton repository that it names. A bare repository comes as such a file too.
func (c *Config) readTutti(ctx context.Context, finder *files.Finder) (*reading, error) {
	r := &reading{files: finder}
	r.file, r.faults = tuttifile.Parse(c.name, c.data, c.options.Kinds)
	if r.file.Repository == nil {
		return r, nil
	}
	if err := c.readRepository(ctx, r); err != nil {
		return nil, err
	}
	return r, nil
}

// readKonduit reads a config of Konduit Serving.
func (c *Config) readKonduit(_ context.Context, finder *files.Finder) (*reading, error) {
	file, faults := konduitfile.Parse(c.name, c.data, c.options.Kinds)
	if file == nil {
		return nil, nil
	}
	c.Konduit = &file.Server
	if c.firstKonduit == nil {
		c.firstKonduit = c.Konduit
	}
	if !reflect.DeepEqual(c.firstKonduit, c.Konduit) {
		faults = append(faults, dag.Fault{
			At:      dag.Position{File: c.name},
			Message: "only the pipeline is reloaded: the other keys need a restart",
			Warning: true,
		})
	}
	finder.Dir = "" // konduitfile.Files says where a path starts from
	return &reading{
		file:   tuttifile.File{Graphs: file.Graphs, Default: konduitfile.Ensemble},
		faults: faults,
		files:  konduitfile.Files{Files: finder, Config: c.name},
		endpoints: func(set *dag.Set) ([]*endpoint.Endpoint, dag.Faults) {
			return konduitfile.Endpoints(set), nil
		},
	}, nil
}
