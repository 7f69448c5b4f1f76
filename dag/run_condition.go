package dag

import (
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/internal/step/formula"
	"github.com/tutti-gateway/tutti/tensor"
)

// evalCondition evaluates the node's condition on the tensors of one row. A condition that loops has the step's timeout.
func (n *node) evalCondition(ctx context.Context, req *Request, values []tensor.Tensor) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	limited := ctx
	if n.Timeout > 0 && n.when.Loops() {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, n.timeoutFor(req))
		defer cancel()
	}
	t := turn.Shared.Begin(limited, req.Caller.Priority)
	defer t.End()

	result, err := n.when.Eval(&t, values)
	switch {
	case err == nil || errors.Is(err, formula.ErrAbsent):
		return result == true, nil
	case ctx.Err() != nil:
		return false, ctx.Err()
	case limited.Err() != nil:
		return false, Errorf(Timeout, "when: it passed the step's timeout of %s", n.timeoutFor(req))
	case CodeOf(err) != Internal:
		return false, err
	}
	return false, Errorf(Invalid, "when: %w", err)
}
