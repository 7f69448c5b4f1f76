package gateway

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// WriteTimeout is how long a caller may leave a chunk of a streamed answer unread.
const WriteTimeout = 30 * time.Second

// timeoutFor returns how long a request may take. Its parameters may shorten the limit, but not lengthen it.
func (l Limits) timeoutFor(parameters map[string]any) (time.Duration, error) {
	value, given := parameters[dag.TimeoutParameter]
	if !given {
		return l.Timeout, nil
	}
	millis, _ := value.(float64)
	if !(millis > 0) { // true of NaN too
		return 0, dag.Errorf(dag.Invalid, "parameter %s must be a number above 0", dag.TimeoutParameter)
	}
	// The comparison is of floats, since a huge number would overflow a Duration.
	if nanos := millis * float64(time.Millisecond); nanos < float64(l.Timeout) {
		return time.Duration(nanos), nil
	}
	return l.Timeout, nil
}

// explainTimeout returns a Timeout in place of err if the work was ended by the request's own timeout, and not by
// its parent context.
func explainTimeout(parent, limited context.Context, timeout time.Duration, err error) error {
	if err != nil && limited.Err() != nil && parent.Err() == nil {
		return dag.Errorf(dag.Timeout, "the request passed its timeout of %s: %s", timeout, err.Error())
	}
	return err
}
