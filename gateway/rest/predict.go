package rest

import (
	"io"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/payload"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
)

// predict handles POST /predict and POST /predict/ENSEMBLE.
func (h handler) predict(c *gin.Context) {
	mem := getScratch()
	if err := h.answer(c, mem); err != nil {
		web.Fail(c, err)
	}
	putScratch(mem)
}

// answer takes one request from its arrival to its reply. If it returns an error, no reply has been sent.
func (h handler) answer(c *gin.Context, mem *scratch) (err error) {
	defer dag.Recover(&err)

	// Admit the request before its body is read, so that a refusal costs little.
	lease, err := h.service.Admit(web.Caller(doorName, c), c.Param("ensemble"))
	if err != nil {
		return err
	}
	defer lease.Release()

	// Read the body, and decode it to rows. The query shares no memory with the buffer, which the reply reuses.
	mem.buffer, err = web.ReadBody(mem.buffer[:0], c.Request, lease)
	if err != nil {
		return err
	}
	query, wantsJSON, err := payload.Decode(c.GetHeader("Content-Type"), mem.buffer, lease.Endpoint(), lease.Limits().Rows)
	if err != nil {
		return err
	}
	if web.WantsEvents(c.Request) {
		return stream(c, lease, query, mem)
	}

	// Run the plan. The steps' times are sent with an error too.
	ctx := dag.WithTrace(c.Request.Context(), dag.Trace{StepDone: mem.timing.add})
	lease.ChargesReply = true
	rows, err := lease.Run(ctx, &query.Request)
	mem.timing.setHeader(c.Writer.Header())
	if err != nil {
		return err
	}

	// Reply in the form that the request had.
	size := gateway.TextSize(rows)
	if !wantsJSON {
		size = tensorjson.EncodedSize(query.FirstOutput(rows[0]))
	} else if size >= web.LongReply && query.Reply == nil {
		web.SendLong(c, func(w io.Writer) error { return query.WriteReply(w, rows) })
		return nil
	}
	if err := lease.ChargeReply(ctx, size); err != nil {
		return err
	}
	if wantsJSON {
		mem.buffer = query.AppendReply(mem.buffer[:0], rows)
		web.Send(c, http.StatusOK, mem.buffer, true)
	} else {
		sendFirstOutput(c, query, rows, mem)
	}
	return nil
}

// sendFirstOutput answers a plain text or a file with the first output alone: an image, a text, or else JSON.
func sendFirstOutput(c *gin.Context, query *rowjson.Query, rows []dag.Row, mem *scratch) {
	web.SetNoteHeaders(c, rows) // such a body has no room for _rows
	if image, mediaType := query.AppendImage(mem.buffer[:0], rows[0]); mediaType != "" {
		web.SendAs(c, mediaType, image)
		return
	}
	body, isJSON := query.AppendText(mem.buffer[:0], rows[0])
	mem.buffer = body
	web.Send(c, http.StatusOK, body, isJSON)
}
