package rowfile

import (
	"fmt"

	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
)

// record is one line of a file, one record of a table, or one whole file.
type record struct {
	line   int    // 0 for a whole file
	file   string // its name, if it is one of a folder's
	kept   []byte // fields that go first in its output, each with a comma after it
	offset int64  // how far the file had been read
	size   int    // in bytes
	query  *rowjson.Query
	err    error
}

// locate adds to an error where the record is.
func (r *record) locate(err error) error {
	switch {
	case r.file != "":
		return fmt.Errorf("%q: %w", r.file, err)
	case r.line == 0:
		return fmt.Errorf("the file: %w", err)
	default:
		return fmt.Errorf("line %d: %w", r.line, err)
	}
}

// needsOwnRequest reports whether the record sets options of its own or has several rows, and so cannot share a request.
func (r *record) needsOwnRequest() bool {
	if r.err != nil {
		return false
	}
	return r.query.Outputs != nil || r.query.Parameters != nil || len(r.query.Rows) > 1
}
