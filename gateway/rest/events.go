package rest

import (
	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// stream answers with an event for each piece, and ends with done or error. It returns an error only if no event
// has gone out.
func stream(c *gin.Context, lease gateway.Lease, query *rowjson.Query, x *exchange) error {
	query.Emit = func(row int, values []tensor.Tensor) error {
		x.buffer = query.AppendChunk(x.buffer[:0], row, values)
		return web.Event(c, "", x.buffer)
	}
	rows, err := func() (_ []dag.Row, err error) {
		defer dag.Recover(&err) // here, so that a panic too ends in an event
		return lease.Run(c.Request.Context(), &query.Request)
	}()
	// The last event fails only for a caller who has left.
	switch {
	case err == nil:
		_ = web.Event(c, "done", rowjson.AppendEnd(x.buffer[:0], rows))
	case c.Writer.Written():
		web.Status(c, err)
		_ = web.Event(c, "error", rowjson.AppendError(x.buffer[:0], err))
	default:
		return err
	}
	return nil
}
