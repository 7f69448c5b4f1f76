package rest

import (
	"context"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// stream runs a query, and answers with a server-sent event for each chunk and a last one named done or error.
// It returns an error only if no event has gone out, so that the error can still have its own status.
func stream(c *gin.Context, lease gateway.Lease, query *rowjson.Query, mem *scratch) error {
	lease.ChargesReply = true
	charged := 0
	query.Emit = func(row int, values []tensor.Tensor) error {
		// The buffer serves every chunk, so it is charged for the longest.
		if size := gateway.TextSize([]dag.Row{{Values: values}}); size > charged {
			if err := lease.ChargeReply(c.Request.Context(), size-charged); err != nil {
				return err
			}
			charged = size
		}
		mem.buffer = query.AppendChunk(mem.buffer[:0], row, values)
		return web.Event(c, "", mem.buffer)
	}
	rows, err := runRecovering(c.Request.Context(), lease, &query.Request)
	if err != nil && !c.Writer.Written() {
		return err
	}

	// Sending the last event fails only for a caller who has left.
	if err != nil {
		web.Status(c, err) // too late for a status, but this logs a failure of the server
		_ = web.Event(c, "error", rowjson.AppendError(mem.buffer[:0], err))
	} else {
		_ = web.Event(c, "done", rowjson.AppendEnd(mem.buffer[:0], rows))
	}
	return nil
}

// runRecovering turns a panic into an error, so that a stream ends with an event even then.
func runRecovering(ctx context.Context, lease gateway.Lease, req *dag.Request) (_ []dag.Row, err error) {
	defer dag.Recover(&err)
	return lease.Run(ctx, req)
}
