package hub

import (
	"path"
	"strings"
)

// A Place is a repository on the hub, or a file or folder in one.
type Place struct {
	// Name is OWNER/NAME.
	Name string
	// Revision is empty for the branch main.
	Revision string
	// Path is empty for the whole repository.
	Path string
}

// Split returns the parts of hf://OWNER/NAME[@REVISION][/PATH], and reports whether ref has that form.
func Split(ref string) (Place, bool) {
	f, err := parse(strings.TrimSuffix(ref, "/") + "/file")
	if err != nil {
		return Place{}, false
	}
	place := Place{Name: f.repo}
	if f.revision != "main" {
		place.Revision = f.revision
	}
	if folder := path.Dir(f.path); folder != "." {
		place.Path = folder
	}
	return place, true
}
