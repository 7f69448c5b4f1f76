package worker

import (
	"context"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/retry"
)

// errSharedFailure stands for an exception that may quote the request of another caller.
var errSharedFailure = dag.Errorf(dag.Internal,
	"the model failed on a batch of several requests, which are not run again since the step has pure: false: the log has the stack")

// finish waits for a call, releases it, and fills in its rows. An error that it returns ends the request.
func (r *run) finish(c *call) error {
	err := r.receive(c)
	r.pool.release(c)

	switch failure := err.(type) { //nolint:errorlint // a wrapped one came through Emit, from another model
	case nil:
		r.budget.Earn(c.rowCount)
		return nil
	case emitError:
		return failure.error
	case modelError:
		return r.retryOrFail(c, failure)
	default:
		return r.fail(c, err)
	}
}

// retryOrFail runs a call's rows again if the model's error may be the fault of other rows. Bad input must cost nobody
// else an answer, nor reach them in the text of an exception.
func (r *run) retryOrFail(c *call, failure modelError) error {
	repeatable := r.collector == nil && c.sequence == nil
	if r.req.Scope.AtMostOnce {
		switch {
		case repeatable && failure.shared:
			return r.fail(c, errSharedFailure)
		case dag.CodeOf(failure) == dag.Unavailable:
			// Brokers and fallbacks take this code to mean that the model has not run, and would run it again.
			return r.fail(c, dag.Errorf(dag.Internal, "%w", failure))
		default:
			return r.fail(c, failure)
		}
	}
	if !repeatable {
		return r.fail(c, failure)
	}

	if failure.shared || c.subcallRefused {
		r.budget.Charge()
		alone, err := r.submitIsolated(c.firstRow, c.rowCount)
		if err != nil {
			return err
		}
		return r.finish(alone)
	}
	if r.model.rowWise && r.req.Partial && c.rowCount > 1 {
		if r.search == nil {
			r.search = &retry.Search{Budget: r.budget, Slots: r.pool.size, Partial: true, Try: r.tryRows, Fail: r.failRows}
		}
		return r.search.Run(r.ctx, c.firstRow, c.firstRow+c.rowCount, failure)
	}
	return r.fail(c, failure)
}

// submitIsolated queues some rows again, for an execution of their own.
func (r *run) submitIsolated(firstRow, rowCount int) (*call, error) {
	c := r.newCall(firstRow, rowCount)
	c.isolated = true
	return c, r.pool.submit(c, true)
}

// tryRows is the Try of a search for the rows that make the model fail.
func (r *run) tryRows(_ context.Context, from, to int) (failure, err error) {
	c, err := r.submitIsolated(from, to-from)
	if err != nil {
		return nil, err
	}
	err = r.receive(c)
	r.pool.release(c)

	switch err.(type) { //nolint:errorlint // receive wraps none
	case nil:
		r.budget.Earn(c.rowCount)
		return nil, nil
	case modelError:
		return err, nil
	default:
		return nil, r.fail(c, err)
	}
}

// failRows puts an error in the rows from one index up to another.
func (r *run) failRows(from, to int, err error) error {
	for row := from; row < to; row++ {
		r.out[row] = dag.Row{Err: err}
	}
	return nil
}

// fail puts an error in a call's rows if the request can go on without them, and otherwise returns the request's error.
func (r *run) fail(c *call, err error) error {
	switch {
	case r.ctx.Err() != nil:
		return r.ctx.Err()
	case r.req.Partial && c.sequence == nil: // the later rows of a sequence would meet the wrong state
		return r.failRows(c.firstRow, c.firstRow+c.rowCount, err)
	case c.rowCount < len(r.out):
		return &dag.RowError{Row: c.firstRow, Err: err}
	default:
		return err
	}
}

// receive takes a call's responses until the last.
func (r *run) receive(c *call) error {
	for {
		replies, ended, err := r.pool.awaitReplies(c)
		for _, reply := range replies {
			if err := r.acceptReply(c, reply); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
		if ended {
			break
		}
	}
	if r.collector != nil {
		for row := c.firstRow; row < c.firstRow+c.rowCount; row++ {
			r.out[row] = r.collector.Row(row)
		}
	}
	return nil
}

// acceptReply puts one response in the call's rows or, for a decoupled model, gives it to the collector as a chunk.
func (r *run) acceptReply(c *call, reply wire.Message) error {
	switch {
	case reply.Flags&wire.Failed != 0:
		err := dag.Errorf(fromTritonCode(reply.Meta.Code), "%s", reply.Meta.Error)
		if !reply.Meta.Shared {
			err = retry.Refusal(err)
		}
		return modelError{error: err, shared: reply.Meta.Shared}
	case reply.Flags&wire.Empty != 0:
		if c.origin != nil {
			c.origin.endsEmpty.Store(true)
		}
		return nil
	case r.model.rowWise && len(reply.Meta.Outputs) > 0 && !hasAnyPort(r.model.Outputs, reply.Meta.Outputs):
		return fmt.Errorf("the model gave the outputs %.200q, and output_types has none of them", reply.Meta.Outputs)
	case r.collector == nil:
		return r.storeOutputs(c, reply.Tensors, r.out[c.firstRow:c.firstRow+c.rowCount])
	}

	chunk := dag.NewRows(c.rowCount, len(r.model.Outputs))
	if err := r.storeOutputs(c, reply.Tensors, chunk); err != nil {
		return err
	}
	if reply.Flags&wire.Final != 0 && c.origin == nil {
		dag.AnnounceFinalResponse(r.ctx)
	}
	for i, row := range chunk {
		if err := r.collector.Add(c.firstRow+i, row.Values); err != nil {
			return emitError{err}
		}
	}
	return nil
}

// storeOutputs splits a response's tensors over rows, and keeps those that are the state of the call's sequence.
func (r *run) storeOutputs(c *call, tensors []wire.Tensor, rows []dag.Row) error {
	for _, t := range tensors {
		if c.sequence != nil {
			r.controls.keepState(c.sequence, t)
		}
		port := portNamed(r.model.Outputs, t.Name)
		if port < 0 {
			continue
		}
		if err := splitOutput(t.Value, r.maxBatch > 0, rows, port, r.model.Outputs[port]); err != nil {
			return fmt.Errorf("output %q: %w", t.Name, err)
		}
	}
	return nil
}

// portNamed returns the index of a port, or -1.
func portNamed(ports []dag.Port, name string) int {
	return slices.IndexFunc(ports, func(port dag.Port) bool { return port.Name == name })
}

func hasAnyPort(ports []dag.Port, names []string) bool {
	return slices.ContainsFunc(ports, func(port dag.Port) bool { return slices.Contains(names, port.Name) })
}
