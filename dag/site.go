package dag

import (
	"context"
	"fmt"
	"io"
	"os"
)

// Files finds the files that a config names. An error with the code Unavailable means that one cannot be had now.
type Files interface {
	// Path returns the local path of a file or a local folder, after downloading the file if need be.
	// The error is fs.ErrNotExist if there is none.
	Path(ctx context.Context, ref string) (string, error)
	// Peek opens a large file, to read a little of it.
	Peek(ctx context.Context, ref string) (*io.SectionReader, io.Closer, error)
	// Evict removes a downloaded file that has been damaged since, and reports whether it did.
	Evict(ref string) (bool, error)
}

// EvictDamaged evicts the damaged ones among some downloads, and says so after the error that they caused.
func EvictDamaged(files Files, cause error, refs ...string) error {
	for _, ref := range refs {
		if removed, _ := files.Evict(ref); removed { // if that fails too, the cause is still what the user needs
			cause = fmt.Errorf("%w; the cached copy of %s was damaged and is now removed, so try again", cause, ref)
		}
	}
	return cause
}

// Site is a step's view of the config around it. A step gets each file that it reads from here, and not through
// the path of a folder, so that a change in the file is noticed.
type Site struct {
	Files
	// Name is the name of the step.
	Name string
	// Wired lists the keys of the step's inputs, for a kind that takes whatever it is given.
	Wired []string
	// Pure is the step's key of that name, or nil if it is left out.
	Pure *bool
	// CheckOnly says that the step will not be opened, so nothing large should be downloaded for it.
	CheckOnly bool
	// Section is the section of the step's kind, or nil if the kind has none.
	Section Section

	compiler *compiler
	step     *node
}

// Ensemble returns the plan of another ensemble, for Check to call. That plan is opened before this step is.
func (s *Site) Ensemble(ctx context.Context, name string) (*Plan, error) {
	plan, err := s.compiler.plan(ctx, name)
	if err != nil {
		return nil, err
	}
	s.step.uses = append(s.step.uses, plan)
	return plan, nil
}

// PeekFile is Files.Peek for a local path.
func PeekFile(path string) (*io.SectionReader, io.Closer, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, fmt.Errorf("%s is not a file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	return io.NewSectionReader(file, 0, info.Size()), file, nil
}
