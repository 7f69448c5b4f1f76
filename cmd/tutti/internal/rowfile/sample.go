package rowfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
)

// sampleBytes bounds the records of a sample.
const sampleBytes = 64 << 20

// Sample returns the rows at the start of a file, up to a count. A record that cannot be read is an error.
func Sample(in io.Reader, e *endpoint.Endpoint, options Options, count int) (rows []dag.Row, err error) {
	var recordErr error
	size := 0
	err = read(in, e, options, nil, func(r record) bool {
		switch {
		case r.err != nil:
			recordErr = r.locate(r.err)
		case r.query.Outputs != nil || r.query.Parameters != nil:
			recordErr = fmt.Errorf("line %d: _outputs and _parameters cannot be used here", r.line)
		default:
			rows = append(rows, r.query.Rows...)
			size += r.size
		}
		return recordErr == nil && len(rows) < count && size < sampleBytes
	})
	err = cmp.Or(recordErr, err)
	if err == nil && len(rows) == 0 {
		err = errors.New("it has no rows")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", options.Name, err)
	}
	return rows, nil
}
