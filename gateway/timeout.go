package gateway

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// explainTimeout returns a Timeout in place of err if the request's own timeout ended the work, and not its parent context.
func explainTimeout(parent, limited context.Context, timeout time.Duration, err error) error {
	if err != nil && limited.Err() != nil && parent.Err() == nil {
		return dag.Errorf(dag.Timeout, "the request passed its timeout of %s: %s", timeout, err.Error())
	}
	return err
}
